"""Stand-ins for the tests of model clients."""


class Sink:
    """A token sink that keeps what it is given."""

    def __init__(self):
        self.pieces = []
        self.withdrawals = 0

    def write(self, text):
        self.pieces.append(text)

    def withdraw(self):
        self.pieces.clear()
        self.withdrawals += 1

    @property
    def text(self):
        return "".join(self.pieces)
