//! The file tools. A change touches only the bytes that the model meant to
//! change, and a refusal says how to get it right.

mod document;
mod edit;
mod encoding;
mod list;
mod look_alikes;
mod nearest;
mod numbering;
mod patch;
mod read;
mod seen;
mod source;
mod write;

clat_plugin::export!(tools: [
    list::list_files,
    read::read_file,
    write::write_file,
    edit::edit_file,
    patch::apply_patch,
]);
