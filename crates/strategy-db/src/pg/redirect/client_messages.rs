use super::route::Route;
pub(super) struct ClientMessages;
impl ClientMessages {
    pub(super) fn new(_: &[Route], _: bool) -> Self {
        Self
    }
    pub(super) fn pass(
        &mut self,
        chunk: &[u8],
        send: &mut impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        send(chunk)
    }
}
