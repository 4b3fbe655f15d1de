//! Whether a file is the script itself or one of its imports.

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The file that is run, with the name of the export to call.
    Entry(Option<&'a str>),
    Imported,
}
