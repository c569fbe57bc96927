//! The tag of a message on a data lane.

/// Says what a message is and whom it is for. From the top bit down it holds the kind (2 bits), the
/// bolt's input (6), and the indexes of the sending and the receiving task in their executors (12
/// each).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

impl Tag {
    const KIND: u32 = 3 << 30;
    const TARGET: u32 = 0xfff;

    /// The message is a tuple that belongs to no tree.
    pub(crate) const UNTRACKED: u32 = 0;
    /// One edge precedes the tuple.
    pub(crate) const ONE_ROOT: u32 = 1 << 30;
    /// A `u64` count and that many edges precede the tuple.
    pub(crate) const MANY_ROOTS: u32 = 2 << 30;
    /// The message is a round's number, which takes exactly 8 bytes.
    pub(crate) const MARKER: u32 = 3 << 30;
    /// The message is a pack. It shares its kind with a marker, and is always longer than one.
    pub(crate) const PACK: u32 = Self::MARKER;

    /// Returns the bits that address one input of one task.
    pub(crate) fn to_task(input: usize, target: usize) -> u32 {
        (input << 24 | target) as u32
    }

    /// Returns the bits that name the sending task.
    #[inline]
    pub(crate) fn from_task(source: usize) -> u32 {
        (source << 12) as u32
    }

    /// Returns the tag without its receiving task.
    #[inline]
    pub(crate) fn sender(self) -> u32 {
        self.0 & !Self::TARGET
    }

    /// Returns this tag with the receiving task of `other`.
    pub(crate) fn redirected(self, other: Self) -> Self {
        Self(self.0 & !Self::TARGET | other.0 & Self::TARGET)
    }

    #[inline]
    pub(crate) fn kind(self) -> u32 {
        self.0 & Self::KIND
    }

    #[inline]
    pub(crate) fn input(self) -> usize {
        (self.0 >> 24 & 0x3f) as usize
    }

    #[inline]
    pub(crate) fn source(self) -> u32 {
        self.0 >> 12 & 0xfff
    }

    #[inline]
    pub(crate) fn target(self) -> usize {
        (self.0 & Self::TARGET) as usize
    }
}
