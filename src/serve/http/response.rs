//! How an answer goes over the wire: its head, and a body whose length is not known beforehand.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::ACCEPT_ENCODING;
use http::request::Parts;
use http::{Method, StatusCode, Version};

use super::route::{Refusal, accepted};

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Response {
    gzip: bool,
    /// HTTP/1.0 has no chunks, so there the body ends with the connection.
    chunked: bool,
    only_head: bool,
}

impl Response {
    pub(super) fn to(request: &Parts) -> Self {
        Self {
            gzip: accepted(request, ACCEPT_ENCODING).any(|it| it.0.eq_ignore_ascii_case("gzip")),
            chunked: request.version != Version::HTTP_10,
            only_head: request.method == Method::HEAD,
        }
    }

    /// The whole answer.
    pub(super) fn refusal(self, (status, why): Refusal) -> Vec<u8> {
        let body = format!("{why}\n");
        let length = format!("content-length: {}\r\n", body.len());
        let head = head(status, "text/plain; charset=utf-8", &length);
        if self.only_head { head } else { head + &body }.into()
    }

    pub(super) fn head(self, content_type: &str) -> Vec<u8> {
        let gzip = if self.gzip { "content-encoding: gzip\r\n" } else { "" };
        let chunked = if self.chunked { "transfer-encoding: chunked\r\n" } else { "" };
        head(StatusCode::OK, content_type, &[gzip, chunked].concat()).into()
    }

    pub(super) fn body(
        self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.chunked {
            return self.encode(out, write);
        }
        let mut chunks = BufWriter::with_capacity(CHUNK_BYTES, Chunks(out));
        self.encode(&mut chunks, write)?;
        chunks.into_inner().map_err(|error| error.into_error())?.0.write_all(b"0\r\n\r\n")
    }

    fn encode(
        self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.gzip {
            return write(out);
        }
        let mut plain = BufWriter::new(GzEncoder::new(out, Compression::fast()));
        write(&mut plain)?;
        plain.into_inner().map_err(|error| error.into_error())?.finish().map(drop)
    }
}

fn head(status: StatusCode, content_type: &str, more: &str) -> String {
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\ncache-control: no-store\r\n\
         x-content-type-options: nosniff\r\nallow: GET, HEAD\r\nconnection: close\r\n{more}\r\n"
    )
}

/// Makes a chunk of each write.
struct Chunks<'a>(&'a mut dyn Write);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // An empty chunk would end the body.
        if !bytes.is_empty() {
            let length = format!("{:x}\r\n", bytes.len());
            self.0.write_all(&[length.as_bytes(), bytes, b"\r\n"].concat())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
