import pytest

from codep_cli import UsageError
from codep_cli.scheduling import resources
from codep_cli.scheduling.resources import Resources, format_size, parse_size


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5e8), ("4g", 4e9), (" 1.5 GB", 1.5e9), ("2GiB", 2**31)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["4", "GB", "-1GB", "4 gigs"])
def test_a_size_needs_a_number_and_a_unit(text):
    with pytest.raises(UsageError):
        parse_size(text)


@pytest.mark.parametrize("size", [1, 250_000_001, 999_999_999, 4_010_000_000])
def test_the_size_in_a_refusal_is_enough(size):
    assert size <= parse_size(format_size(size)) <= size * 1.1 + 1e6


def test_defaults_follow_a_container_s_limits(monkeypatch):
    limits = {"memory.max": [[4 * 10**8], [10**13]], "cpu.max": [[50_000, 100_000]]}
    monkeypatch.setattr(resources, "_control_group", lambda setting: limits.get(setting, []))
    monkeypatch.setattr(resources, "_memory_in_use", lambda: 0)
    assert Resources.of() == Resources(threads=1, memory=2 * 10**8)


def test_the_default_memory_leaves_room_in_a_limited_address_space(monkeypatch):
    monkeypatch.setattr(resources, "address_space", lambda: 10**9)
    monkeypatch.setattr(resources, "_memory_in_use", lambda: 0)
    assert Resources.of().memory == 45 * 10**7
