use std::collections::HashMap;

use super::{Name, Path, Place, Snapshot};

impl Snapshot {
    /// This snapshot with only some of its names, each with all its samples.
    ///
    /// A path whose parent is left out becomes a root. The time of a child that is left out stays
    /// in its parent's bands, among the children that are not told apart.
    pub(crate) fn only(&self, keep: impl Fn(&Name) -> bool) -> Self {
        let mut part = Self { names: Vec::new(), paths: Vec::new(), ..self.clone() };
        let add_name = |name: &Name| {
            keep(name).then(|| {
                part.names.push(name.clone());
                part.names.len() - 1
            })
        };
        let names: Vec<_> = self.names.iter().map(add_name).collect();
        let mut places = HashMap::new();
        let mut indexes: Vec<Option<usize>> = Vec::with_capacity(self.paths.len());
        for path in &self.paths {
            let place = path.place.renumbered(|parent| indexes[parent]);
            let Some(name) = names[path.name] else {
                if let Some(parent) = place.and_then(Place::parent) {
                    part.paths[parent].fold_in(path);
                }
                indexes.push(None);
                continue;
            };
            let index = *places.entry((place.unwrap_or_default(), name)).or_insert_with(|| {
                part.paths.push(Path { name, place: place.unwrap_or_default(), ..Path::default() });
                part.paths.len() - 1
            });
            part.paths[index].merge(path);
            if place.is_none() {
                part.paths[index].share_ns.clear();
            }
            indexes.push(Some(index));
        }
        part
    }
}

impl Path {
    fn fold_in(&mut self, child: &Self) {
        for (&band, &share) in &child.share_ns {
            let band = self.bands.entry(band).or_default();
            band.folded_ns = band.folded_ns.saturating_add(share);
        }
    }
}
