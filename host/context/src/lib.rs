//! What a model is sent, and what is kept one call away from it. The journal always has the whole.

mod handle;
mod history;
mod memory;
mod shelf;
mod skills;
mod view;

pub use handle::Handle;
pub use history::{History, Relief, Room};
pub use memory::{Fact, Memory, REMEMBER};
pub use shelf::{Shelf, slim};
pub use skills::{Skill, Skills};
pub use view::View;
