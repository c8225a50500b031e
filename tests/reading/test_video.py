import struct

import numpy as np
import pytest
from reading.samples import SHAPE, difference, loop, video

from mfseg.errors import InputError
from mfseg.reading import read

KINDS = [("mp4", "mp4v"), ("avi", "MJPG")]


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_frames_in_order_and_at_random(tmp_path, suffix, codec):
    scan = read(video(tmp_path / f"a.{suffix}", loop(), codec).rename(tmp_path / "é %d [1].bin"))
    assert (len(scan), scan.shape, scan.spacing_mm, scan.frames_per_second) == (5, SHAPE, None, 25)
    assert scan.warnings == []
    for index in [0, 1, 2, 3, 4, 2, 2, 0, -1]:
        assert difference(scan[index], loop()[index]).mean() < 5


def test_a_clip_from_an_upright_phone_is_turned(tmp_path):
    data = video(path := tmp_path / "a.mp4", loop()).read_bytes()
    matrix_at = data.index(b"tkhd") + 44
    quarter_turn_clockwise = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data[:matrix_at] + quarter_turn_clockwise + data[matrix_at + 20 :])
    assert difference(read(path)[0], np.rot90(loop()[0], -1)).mean() < 5


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_a_clip_cut_short_is_refused(tmp_path, suffix, codec):
    whole = video(path := tmp_path / f"a.{suffix}", loop(40), codec).read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_an_index_that_points_far_outside_the_file_is_refused(tmp_path):
    data = bytearray(video(path := tmp_path / "a.mp4", loop()).read_bytes())
    first_offset_at = data.index(b"stco") + 12
    data[first_offset_at : first_offset_at + 4] = b"\xff" * 4
    path.write_bytes(data)
    with pytest.raises(InputError, match="no pixels"):
        read(path)
