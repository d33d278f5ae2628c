//! Change data from GoldenGate: initial loads, the trail, the parameter files, and its Java handlers' messages.

pub mod capture;
mod change;
pub mod defgen;
mod digits;
mod format;
pub mod handler;
pub mod params;
mod table;
mod template;
pub mod trail;

pub use change::{Cell, Kind, Position, TrailOffset};
pub use table::{Column, ColumnType, NumberType, Table, TableName};
pub use trail::Change;
