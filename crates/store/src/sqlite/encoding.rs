//! Writes values as postcard does.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use crate::Result;

pub fn append(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    Ok(postcard::serialize_with_flavor(value, Appending(bytes))?)
}

struct Appending<'a>(&'a mut Vec<u8>);

impl Flavor for Appending<'_> {
    type Output = ();

    /// Most pieces are integers of a few bytes, for which a call of `memcpy` costs more than the copy.
    #[inline]
    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        match piece.len() {
            ..=10 => piece.iter().for_each(|&byte| self.0.push(byte)),
            _ => self.0.extend_from_slice(piece),
        }
        Ok(())
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
