//! Change data from GoldenGate: the trail, the parameter files, and the messages that its Java handlers make.

mod change;
pub mod defgen;
mod digits;
mod format;
pub mod handler;
pub mod params;
mod table;
mod template;
pub mod trail;

pub use change::{Cell, Change, Kind, Position, TrailOffset};
pub use table::{Column, ColumnType, Table, TableName};
