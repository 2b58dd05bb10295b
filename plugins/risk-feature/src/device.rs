//! Who has used a device lately. Each device is a key of its own, beside the users' keys.

use onceward_sdk::prelude::*;

use crate::Visit;

const PREFIX: &str = "device:";
pub const MAX_USERS: usize = 32;

#[derive(State, Default)]
struct Device {
    /// The most recent is last.
    users: Vec<String>,
}

/// Notes the visit, and gives the device's recent users, this one included.
pub fn link(cx: &mut Context, visit: &Visit) -> Result<Vec<String>> {
    if cx.key().starts_with(PREFIX) {
        return reject_because("reserved-key", format!("a user's id cannot start with {PREFIX:?}"));
    }
    // Users whose device is not known have nothing in common.
    if visit.device_id.is_empty() {
        return Ok(vec![visit.user_id.clone()]);
    }
    let key = format!("{PREFIX}{}", visit.device_id);
    let mut device: Device = cx.get(&key)?.unwrap_or_default();
    if device.users.last() != Some(&visit.user_id) {
        device.users.retain(|user| *user != visit.user_id);
        device.users.push(visit.user_id.clone());
        device.users.drain(..device.users.len().saturating_sub(MAX_USERS));
        cx.put(&key, &device)?;
    }
    Ok(device.users)
}
