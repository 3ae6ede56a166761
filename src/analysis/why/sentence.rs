//! Text in which spans stay spans, so that each report can give them its own titles.

use crate::snapshot::SpanName;

#[derive(Debug, Clone, Default)]
pub(crate) struct Sentence(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Span(SpanName),
}

/// Joins texts, spans, sentences, and options of those.
macro_rules! say {
    ($($part:expr),* $(,)?) => {
        Sentence::from_iter([$(Sentence::from($part)),*])
    };
}
pub(super) use say;

impl Sentence {
    /// Takes out a part that was given as just this text.
    pub(super) fn leave_out(&mut self, part: &str) {
        self.0.retain(|piece| !matches!(piece, Piece::Text(text) if text == part));
    }

    pub(crate) fn written(&self, title: impl Fn(&SpanName) -> String) -> String {
        let write = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Span(span) => title(span),
        };
        self.0.iter().map(write).collect()
    }
}

impl FromIterator<Self> for Sentence {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

impl From<String> for Sentence {
    fn from(text: String) -> Self {
        Self(vec![Piece::Text(text)])
    }
}

impl From<&str> for Sentence {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&SpanName> for Sentence {
    fn from(span: &SpanName) -> Self {
        Self(vec![Piece::Span(span.clone())])
    }
}

impl<T: Into<Self>> From<Option<T>> for Sentence {
    fn from(part: Option<T>) -> Self {
        part.map(Into::into).unwrap_or_default()
    }
}
