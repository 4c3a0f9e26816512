import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.onnx.files import read_metadata

from support import MINIATURES


@pytest.mark.parametrize("graph", sorted(MINIATURES.glob("zipformer-*/*.onnx")), ids=lambda graph: graph.name)
def test_the_metadata_is_what_onnx_reads(graph):
    assert read_metadata(graph) == {entry.key: entry.value for entry in onnx.load(graph).metadata_props}


@given(st.binary(max_size=64).filter(lambda content: b"r" not in content and b"\xf2" not in content))
def test_a_file_without_that_field_has_none_however_damaged(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "damaged.onnx"
    file.write_bytes(content)
    assert read_metadata(file) == {}
