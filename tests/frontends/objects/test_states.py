"""State machines in which an attribute has a value only in some states."""

import numpy as np
import pytest

import barejax
from tests.frontends.objects.test_objects import follows


class Button:
    def __init__(self):
        self.state, self.since = "up", None

    def poll(self, down, now):
        if not down:
            self.state = "up"
        elif self.state == "up":
            self.state, self.since = "down", now
        elif now - self.since > 500 or self.since > now:
            self.state = "held"
        return self.state == "held"

    def age(self, down, now):
        return now - self.since if down else 0.0


def test_none_is_harmless_in_a_branch_that_is_not_taken():
    follows(Button(), [("poll", np.bool_(t % 7), np.float32(t * 200)) for t in range(12)])


def test_and_fails_the_call_where_python_raises():
    given = np.True_, np.float32(1)
    button = barejax.compile(Button(), methods={"poll": given, "age": given}).new()
    with pytest.raises(barejax.RunError, match="None is used as a value"):
        button.age(*given)
