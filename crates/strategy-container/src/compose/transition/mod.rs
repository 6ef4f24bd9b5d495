//! Taking a stack from one state to another.
//!
//! The services that a write concerns are stopped, its parts are written, and then its rows. Only
//! when the whole operation stands do the services start again, since a database that is replaced
//! takes no connection before that.

mod commit;
mod prepare;
mod rows;
mod selection;
mod staged;
mod undo;
mod whole_parts;
