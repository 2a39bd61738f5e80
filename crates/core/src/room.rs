//! How much disk and memory is left.

/// Sends are refused while less than this share of the disk, or than the cap, is free.
const RESERVE_SHARE: u64 = 16;
const RESERVE_BYTES_MAX: u64 = 256 << 20;

/// The disk that the store is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Disk {
    /// What the store takes of it.
    pub stored_bytes: u64,
    /// What the store can still fill.
    pub free_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Memory {
    pub used_bytes: u64,
    /// The control group's, or else the machine's.
    pub limit_bytes: u64,
}

impl Disk {
    /// Kept for delivering what is stored already, which writes too.
    pub fn reserve_bytes(self) -> u64 {
        (self.total_bytes / RESERVE_SHARE).min(RESERVE_BYTES_MAX)
    }

    pub fn is_full(self) -> bool {
        self.free_bytes < self.reserve_bytes()
    }

    pub fn used_share(self) -> f64 {
        1.0 - self.free_bytes as f64 / self.total_bytes.max(1) as f64
    }
}

impl Memory {
    pub fn used_share(self) -> f64 {
        self.used_bytes as f64 / self.limit_bytes.max(1) as f64
    }
}
