"""Each finding on a memory says what an independent account of the run confirms."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trace.programs import run

HEAD = """
from caffeviz import Blob
x = Blob.from_array([0, 0], name="x")
x.gpu_data()
"""
OTHER = {"cpu": "gpu", "gpu": "cpu"}
ACTIONS = {
    "read": "x.{side}_data().sum()",
    "read_mutably": "x.mutable_{side}_data().sum()",
    "add": "x.mutable_{side}_data().__iadd__(1)",
    "multiply_by_one": "x.mutable_{side}_data().__imul__(1)",
    "overwrite": "x.mutable_{side}_data().fill({line})",
    "read_kept": "{side}.sum()",
    "add_to_kept": "{side}.__iadd__(100)",
}
# Writes, so that the program begins with nothing to be found, and with an array of each side.
START = ["cpu = x.mutable_cpu_data(); cpu += 1", "gpu = x.mutable_gpu_data(); gpu += 1", "x.cpu_data()"]


class Account:
    """Caffe's state machine on one number a side. It notes, by kind, the lines of which a finding would be true."""

    def __init__(self):
        self.values, self.current = {"cpu": 2, "gpu": 2}, {"cpu", "gpu"}
        self.mutable, self.written, self.unread = [], False, None
        self.blamed = set()  # The sides that were read stale since their last access, which is one cause.
        self.true = {
            kind: set() for kind in ("unneeded_mutable", "overwritten_copy", "stale_read", "stale_write")
        }

    def access(self, side, line, is_mutable):
        self.blamed.discard(side)
        if side not in self.current:
            if self.values[side] == self.values[OTHER[side]] and not self.written:
                self.true["unneeded_mutable"].add(self.mutable[0])
            self.unread = {line, self.mutable[0]} if is_mutable else None
            self.values[side], self.mutable, self.written = self.values[OTHER[side]], [], False
        self.current = {side} if is_mutable else self.current | {side}
        self.mutable += [line] * is_mutable

    def do(self, action, side, line):
        if not action.endswith("kept"):
            self.access(side, line, action != "read")
        if action == "read_kept" and side not in self.current and self.written and side not in self.blamed:
            self.true["stale_read"].add(line)
            self.blamed.add(side)
        if action == "add_to_kept" and self.current != {side}:
            self.true["stale_write"].add(line)
        elif not action.startswith("read"):
            self.written = True
        if action == "overwrite":
            self.true["overwritten_copy"] |= self.unread or set()
            self.values[side] = line
        self.values[side] += {"add": 1, "add_to_kept": 100}.get(action, 0)
        self.unread = None


@settings(max_examples=250)
@given(st.lists(st.tuples(st.sampled_from(list(ACTIONS)), st.sampled_from(list(OTHER))), max_size=10))
def test_findings_are_true_and_no_wasted_copy_is_missed(steps):
    account, lines = Account(), START.copy()
    for line, (action, side) in enumerate(steps, len(START) + 1):
        lines.append(ACTIONS[action].format(side=side, line=line))
        account.do(action, side, line)
    found = {kind: set() for kind in account.true}
    for finding in run(HEAD, "\n".join(lines)).findings():
        for each in (finding, *finding.related):
            found[each.kind].add(each.line)
    assert [(kind, lines) for kind, lines in found.items() if not lines <= account.true[kind]] == []
    if not account.true["stale_write"]:
        assert found["unneeded_mutable"] == account.true["unneeded_mutable"]
        assert found["stale_read"] == account.true["stale_read"]
        assert bool(found["overwritten_copy"]) == bool(account.true["overwritten_copy"])
