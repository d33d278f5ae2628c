//! Every type of channel.

use super::{ChannelPlan, file, kafka, memory};
use crate::config::Type;

pub const TYPES: &[Type<dyn ChannelPlan>] = &[memory::TYPE, file::FILE, file::SPILLABLE, kafka::TYPE];
