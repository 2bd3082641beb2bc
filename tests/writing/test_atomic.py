import os

import pytest

from codep_cli import CodepError, UsageError
from codep_cli.writing.atomic import check_targets, replacing


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("earlier")

    def fail():
        with replacing(target) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(CodepError, match=r"out\.csv: No space left"):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_private_permissions_survive(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
    with pytest.raises(UsageError, match="is an input"):
        check_targets([link], [str(real)])


def test_two_outputs_cannot_share_a_file_and_a_folder_is_no_target(tmp_path):
    with pytest.raises(UsageError, match="two outputs"):
        check_targets([tmp_path / "a.json", tmp_path / "." / "a.json"], [])
    with pytest.raises(CodepError, match="Cannot write"):
        check_targets([tmp_path], [])
