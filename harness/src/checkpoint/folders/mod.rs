//! Checkpoints that are several files, in a folder or an archive.

mod distributed;
mod gaps;
mod index;
mod listing;
mod others;
mod paths;
mod series;
mod sliced;

pub use listing::{Scope, key};
pub use paths::without_digits;

use std::collections::HashSet;

use super::bytes::{self, Archive, Entry, Span, Unpacker, is_tied};
use super::contents::{Checkpoint, Contents, first_few};
use super::formats::{self, refusal};
use super::shards;
use crate::Result;
use crate::state::Name;
use listing::Listing;
use series::Series;

/// How many gzip files and archives may be one inside another.
const MAX_NESTING: usize = 4;

pub struct Reader {
    scope: Scope,
    unpacker: Unpacker,
    nesting: usize,
}

impl Reader {
    pub fn new(scope: Scope) -> Self {
        Self { scope, unpacker: Unpacker::default(), nesting: 0 }
    }

    /// Reads a file, an index, an archive or a folder. Only per-rank files give several replicas.
    pub fn read(&mut self, entry: &Entry) -> Result<Vec<Contents>> {
        if entry.is_dir() {
            return self.read_folder(entry);
        }
        if entry.path.ends_with(distributed::METADATA) {
            return distributed::read(&entry.folder());
        }
        let file = entry.open()?;
        let refusal = match formats::read(&file) {
            Ok(contents) => return Ok(vec![contents]),
            Err(refusal) => refusal,
        };
        if formats::is_packed(&file) {
            self.read_packed(&file)
        } else if index::is_format(&file.head(64)?) {
            Ok(vec![index::read(entry)?])
        } else {
            Err(refusal)
        }
    }

    /// Reads what a pattern matched.
    pub fn read_matches(&mut self, matches: &[Entry]) -> Result<Vec<Contents>> {
        let mut replicas = match series::of_matches(matches).filter(|_| self.scope == Scope::All) {
            Some(series) => vec![self.read_parts(&[], series, &mut Vec::new())?],
            None => self.read_numbered(matches)?,
        };
        if let Some(first) = replicas.first_mut() {
            first.gaps.extend(gaps::among_matches(matches));
        }
        Ok(replicas)
    }

    /// Reads entries whose names may be those of replicas, and lets their counters decide.
    fn read_numbered(&mut self, entries: &[Entry]) -> Result<Vec<Contents>> {
        let replicas = self.read_all(entries)?;
        Ok(if self.scope == Scope::All { series::by_counters(entries, replicas) } else { replicas })
    }

    /// Reads each entry as a replica, unless they are the numbered shards of one model.
    fn read_all(&mut self, entries: &[Entry]) -> Result<Vec<Contents>> {
        if let Some(replicas) = self.read_sharded(entries, false, &mut Vec::new())? {
            return Ok(replicas);
        }
        if let Some(whole) = index::read_numbered(entries)? {
            return Ok(vec![whole]);
        }
        let mut replicas = Vec::new();
        for entry in entries {
            replicas.extend(self.read(entry)?);
        }
        Ok(replicas)
    }

    /// Reads the files of a sharded checkpoint that is known by their names, and any others beside them.
    fn read_sharded(
        &mut self,
        entries: &[Entry],
        is_folder: bool,
        others: &mut Vec<Entry>,
    ) -> Result<Option<Vec<Contents>>> {
        let is_zero = entries.iter().any(|entry| shards::zero::is_file(&entry.path));
        let is_own = if is_zero { shards::zero::is_file } else { sliced::is_file };
        let (own, rest): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| is_own(&entry.path));
        let folders = || entries.iter().map(|entry| entry.path.parent());
        if own.is_empty() || folders().min() != folders().max() {
            return Ok(None);
        }
        let files = own.into_iter().map(|file| formats::read(&file.open()?));
        let files = files.collect::<Result<_>>()?;
        let merged =
            if is_zero { shards::zero::merge(files, is_folder)? } else { sliced::merge(files)? };
        let Some(mut replicas) = merged else { return Ok(None) };
        for entry in rest {
            let part = match is_folder {
                true => self.read_part(entry, others)?,
                false => self.read(entry)?,
            };
            add_to_each(&mut replicas, &listing::key(entry), part);
        }
        Ok(Some(replicas))
    }

    fn read_packed(&mut self, file: &Span) -> Result<Vec<Contents>> {
        if self.nesting == MAX_NESTING {
            return Err(file.error(format!("archives nest over {MAX_NESTING} levels deep")));
        } else if self.nesting == 0 {
            self.unpacker.allow_for(file);
        }
        let inside = match file.head(512)? {
            head if bytes::is_gzip(&head) => self.unpacker.gzip(file)?,
            head if bytes::is_tar(&head) => bytes::tar(file)?,
            _ => self.unpacker.zip(&Archive::open(file.clone())?)?,
        };
        self.nesting += 1;
        let replicas = self.read(&inside);
        self.nesting -= 1;
        let replicas = replicas?;
        formats::check_expansion(&replicas, file.len(), file.path())?;
        Ok(replicas)
    }

    fn read_folder(&mut self, folder: &Entry) -> Result<Vec<Contents>> {
        let is_all = self.scope == Scope::All;
        let Listing { parts, copy, mut others } = Listing::of(folder, self.scope)?;
        let gap = gaps::among_parts(folder, &parts);
        let mut replicas = if distributed::is_in(folder) {
            let mut replicas = distributed::read(folder)?;
            for part in &parts {
                let is_beside = listing::BESIDE_SHARDS.contains(&&*part.name());
                let key = if is_beside { String::new() } else { listing::key(part) };
                add_to_each(&mut replicas, &key, self.read_part(part, &mut others)?);
            }
            replicas
        } else if let Some(replicas) = self.read_sharded(&parts, true, &mut others)? {
            replicas
        } else {
            let files = match self.scope {
                Scope::All => self.read_everything(folder, parts, &mut others)?,
                Scope::Main if listing::are_ranks(&parts) => self.read_all(&parts)?,
                Scope::Main => vec![self.read_parts(&parts, Series::new(), &mut others)?],
            };
            if files.is_empty() { files } else { Contents::regroup(files, shards::merge)? }
        };
        let Some(first) = replicas.first_mut().filter(|first| !first.files.is_empty()) else {
            return Err(folder.error(refusal::of_folder(folder)));
        };
        if is_all {
            self.add_copy(first, &copy)?;
        } else {
            others.extend(copy);
            if !others.is_empty() {
                let names = first_few(others.iter().map(Entry::name));
                first.note(&format!("Not read in the folder: {names}."));
            }
        }
        first.has_other_files = true;
        first.gaps.extend(gap);
        others::add(first, folder, &others, is_all)?;
        Ok(replicas)
    }

    fn read_everything(
        &mut self,
        folder: &Entry,
        mut parts: Vec<Entry>,
        others: &mut Vec<Entry>,
    ) -> Result<Vec<Contents>> {
        let series = series::take(&mut parts, others);
        match (&parts[..], series.len()) {
            ([], 1) => return self.read_all(&series[0]),
            ([only], 0) if only.is_dir() && gaps::has_components(others) => {
                let mut contents = Contents::folder();
                contents.add_replicas(&listing::key(only), self.read_part(only, others)?);
                return Ok(vec![contents]);
            }
            ([only], 0) if index::read_numbered(&parts)?.is_none() => {
                return self.read_part(only, others);
            }
            (_, 0) if listing::are_ranks(&parts) => return self.read_numbered(&parts),
            _ => {}
        }
        // Per-rank files are replicas even with a subfolder or an archive beside them.
        let mut ranks = Listing::of(folder, Scope::Main)?.parts;
        ranks.retain(|rank| parts.iter().any(|part| part.path == rank.path));
        if ranks.len() < 2 || !listing::are_ranks(&ranks) {
            return Ok(vec![self.read_parts(&parts, series, others)?]);
        }
        let (mut replicas, mut rest) =
            (self.read_numbered(&ranks)?, self.read_parts(&[], series, others)?);
        for part in parts.iter().filter(|part| ranks.iter().all(|rank| rank.path != part.path)) {
            rest.add_replicas(&listing::key(part), self.read_part(part, others)?);
        }
        add_to_each(&mut replicas, "", vec![rest]);
        Ok(replicas)
    }

    /// Entries with different jobs, as Hugging Face's trainer leaves them: each goes under its own name.
    fn read_parts(
        &mut self,
        entries: &[Entry],
        series: Series,
        others: &mut Vec<Entry>,
    ) -> Result<Contents> {
        let (indices, rest): (Vec<_>, Vec<_>) = entries.iter().partition(|e| paths::is_index(e));
        let (mut parts, mut read) = (Vec::<(String, Contents)>::new(), HashSet::new());
        for entry in indices.into_iter().chain(rest) {
            if read.contains(&entry.path) {
                continue;
            }
            let shards = index::numbered_like(entry, entries).filter(|_| self.scope == Scope::All);
            let (key, replicas) = match shards {
                Some((key, shards)) => (key, self.read_all(&shards)?),
                None => (listing::key(entry), self.read_part(entry, others)?),
            };
            read.extend(replicas.iter().flat_map(|part| part.files.iter().cloned()));
            let is_single = replicas.len() == 1;
            parts.extend(replicas.into_iter().enumerate().map(|(replica, part)| {
                (if is_single { key.clone() } else { format!("{key}.{replica}") }, part)
            }));
        }
        if parts.len() == 1 && series.is_empty() {
            return Ok(parts.remove(0).1);
        }
        let mut contents = Contents::folder();
        parts.into_iter().for_each(|(key, part)| contents.add_all(&key, part));
        for (key, entries) in series {
            let replicas = match &entries[..] {
                [only] => self.read_part(only, others)?,
                _ => self.read_all(&entries)?,
            };
            let is_one_file = entries.len() == 1 && !entries[0].is_dir();
            let replicas = match replicas.is_empty() {
                true => replicas,
                false => Contents::regroup(replicas, |files| shards::finish(files, is_one_file))?,
            };
            contents.files.extend(replicas.iter().flat_map(|one| one.files.iter().cloned()));
            if !replicas.is_empty() || entries[0].is_dir() {
                contents.series.push(Checkpoint { key, path: entries[0].path.clone(), replicas });
            }
        }
        Ok(contents)
    }

    /// A file that only looked like a checkpoint, such as a zip of source code, joins `others`.
    fn read_part(&mut self, part: &Entry, others: &mut Vec<Entry>) -> Result<Vec<Contents>> {
        match self.read(part) {
            Err(error) if self.scope == Scope::All && refusal::is_unsupported(&error) => {
                if listing::files_in(part)?.iter().any(listing::has_checkpoint_name) {
                    return Err(error);
                }
                others.push(part.clone());
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    /// A model that is there in two formats counts once, if the two hold the same tensors.
    fn add_copy(&mut self, contents: &mut Contents, files: &[Entry]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let copy = self.read_parts(files, Series::new(), &mut Vec::new())?;
        let prefix = if contents.format == "folder" { "model." } else { "" };
        let own = |name: &str| contents.leaves.get(format!("{prefix}{name}").as_str());
        let mut is_same = true;
        for (name, array) in &copy.leaves {
            let is_kept = |(name, tied): (&Name, _)| own(name).is_some() && is_tied(array, tied);
            is_same &= match own(name) {
                Some(own) => {
                    (own.dtype(), own.shape(), own.digest()?)
                        == (array.dtype(), array.shape(), array.digest()?)
                }
                None => copy.leaves.iter().any(is_kept),
            };
        }
        let name = files[files.len() - 1].name();
        if is_same {
            contents.note(&format!("`{name}` holds the same tensors as safetensors does."));
            contents.files.extend(copy.files);
        } else {
            contents.note(&format!("`{name}` and safetensors hold different tensors."));
            contents.add_all("pytorch_model", copy);
        }
        Ok(())
    }
}

/// Gives every replica the leaves of `part`, below `key`. Only the first gets its other files.
fn add_to_each(replicas: &mut [Contents], key: &str, part: Vec<Contents>) {
    let mut whole = Contents::default();
    whole.add_replicas(key, part);
    for replica in &mut replicas[1..] {
        replica.add_all("", Contents { leaves: whole.leaves.clone(), ..Contents::default() });
    }
    replicas[0].add_all("", whole);
}
