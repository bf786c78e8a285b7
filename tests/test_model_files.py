"""Models, dumps, patches and solver states: round trips, and damage."""

import io
import json
import re

import numpy as np
import pytest
from commands import PATTERNS, TRAIN, call, model_text
from hypothesis import given
from hypothesis import strategies as st

from wapyti.errors import ModelError, WapytiError
from wapyti.features.columns import split
from wapyti.model.formats.dump import write_dump
from wapyti.model.formats.patch import apply_patch
from wapyti.model.formats.wapiti_reader import parse_model
from wapyti.model.formats.wapiti_writer import write_model
from wapyti.model.storage import load_model
from wapyti.solvers.state_file import parse_state, write_state
from wapyti.tagging.decoder import Decoder, Settings

NAMES = [b"u:a", b"u:a ", b"b", b"*x y", b"u:unused"]
WEIGHTS = {0: 1.5, 3: -2, 5: 0.25, 9: 3, 12: -0.1}
MODEL = model_text([b"u:%x[0,0]", b"b"], [b"A", b"B"], NAMES, WEIGHTS)
DUMP = (
    b"u:a\t#\tA\t1.50000\n\nu:a \t#\tB\t-2.00000\n\nb\tA\tB\t0.25000\n\n"
    b"*x y\t#\tB\t3.00000\n*x y\tB\tA\t-0.10000\n\n"
)


def weights_by_index(model):
    return {i: x for _, *piece in model.in_file_order() for i, x in zip(*piece, strict=True)}


def text_of(model, writer=write_model, *args):
    out = io.BytesIO()
    writer(model, out, *args)
    return out.getvalue()


def rewritten(data):
    return text_of(parse_model(data, "m"))


def patched(patch, data=MODEL):
    return apply_patch(parse_model(data, "m"), [split(patch, "patch")])


@st.composite
def models(draw, names):
    labels = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    observation = st.builds(bytes.__add__, st.sampled_from([b"u", b"b", b"*"]), names)
    observations = draw(st.lists(observation, max_size=6, unique=True))
    y = len(labels)
    size = sum(y * (name[:1] != b"b") + y * y * (name[:1] != b"u") for name in observations)
    values = st.integers(-999, 999).filter(bool).map(lambda n: n / 8)
    weights = draw(st.dictionaries(st.integers(0, size - 1), values)) if size else {}
    return labels, observations, weights


@st.composite
def damaged(draw, data):
    scraps = st.sampled_from([b"", b"9", b"99999999999", b"-", b"\n", b"#"]) | st.binary(max_size=2)
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.sampled_from(range(len(data) + 1)))
        data = data[:at] + draw(scraps) + data[at + draw(st.sampled_from([0, 1, 1, 7])) :]
    return data


@given(models(st.binary(max_size=12)), st.integers(0, 2), st.integers(0, 1))
def test_a_model_survives_the_round_trip(parts, kind, me):
    data = model_text([b"u:%x[0,0]"], *parts, kind, me)
    model = parse_model(data, "m")
    assert [model.labels.tolist(), model.observations.tolist()] == list(parts[:2])
    assert weights_by_index(model) == parts[2]
    assert text_of(model) == re.sub(rb"(=-?0x1(\.\w*[^0])?)\.?0*p(?=\S+\n)", rb"\1p", data)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"#mdl#2#", b"#mdl#"),
        (b"#mdl#2#", b"#mdl#-77123#"),
        (b"#rdr#2/0/0", b"#rdr#2/0"),
        (b"0x1.8000000000000p+0", b"1.5"),
        (b"0x1.8000000000000p+0", b"0xcp-3"),
    ],
)
def test_older_forms_are_read(old, new):
    assert old in MODEL and rewritten(MODEL.replace(old, new)) == rewritten(MODEL)


def test_me_speaks_only_for_a_model_that_does_not_record_it(put):
    assert parse_model(MODEL.replace(b"2/0/0", b"2/0"), "m", me=True).by_line
    done = call("label", "--me", "-lm", put("m", MODEL), stdin=b"a\na\n")
    assert done.out == b"A\nA\n\n" and "--me has no effect" in done.log


def test_indices_may_pass_32_bits():
    labels, index = [b"%d" % i for i in range(30_000)], 5 * 30_000**2 + 30_002
    model = parse_model(model_text([], labels, [b"b%d" % i for i in range(6)], {index: 1}), "m")
    assert text_of(model).endswith(b"\n%d=0x1p+0\n" % index)
    assert text_of(model, write_dump, 0) == b"b5\t1\t2\t1\n\n"


def test_a_model_cut_anywhere_is_refused():
    for size in range(len(MODEL) - 1):
        with pytest.raises(ModelError, match=r"^m:\d+: "):
            parse_model(MODEL[:size], "m")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"#mdl#2#5", b"#mdl#2#" + b"9" * 18, "m:19: expected weight 6 of"),
        (b"#mdl#2#5", b"#mdl#2#4", "m:18: expected the end of the file"),
        (b"#rdr#2", b"#rdr#" + b"9" * 18, "m:5: expected pattern 3 of"),
        (b"#qrk#2", b"#qrk#" + b"9" * 18, "m:8: expected label 3 of"),
        (b"#qrk#5", b"#qrk#" + b"9" * 30, "m:8: expected the #qrk# line"),
        (b"3:u:a", b"9" * 18 + b":u:a", "m:9: expected observation 1 of"),
        (b"1:B,", b"1:A,", "m:6: .* all different"),
        (b"3:u:a", b"3:x:a", "m:9: .* does not start with u, b or"),
        (b"\n12=", b"\n16=", "m:18: index 16 is past"),
        (b"0x1.8000000000000p+0", b"nan", "m:14: the weight 'nan'"),
        (b"0x1.8000000000000p+0", b"1e31", "m:14: the weight '1e31'"),
    ],
)
def test_damage_is_located(old, new, message):
    with pytest.raises(ModelError, match=message):
        parse_model(MODEL.replace(old, new), "m")


@given(damaged(MODEL))
def test_a_damaged_model_is_refused_or_works(data):
    try:
        model = parse_model(data, "m")
        (decoding,) = Decoder(model).decode_batch(split(b"a\nb\n", "d"), Settings(post=True))
    except WapytiError as error:
        assert "\n" not in str(error)
    else:
        assert np.allclose(decoding.marginals.sum(axis=1), 1)
        assert rewritten(text_of(model)) == text_of(model)


def test_dump_and_its_options(put):
    assert call("dump", stdin=MODEL).out == DUMP
    assert call("dump", "--prec", 1, put("m", MODEL)).out.startswith(b"u:a\t#\tA\t1.5\n")
    lines = call("dump", "--all", stdin=MODEL).out.split(b"\n")
    assert len(lines) == 16 + 5 + 1 and lines[1] == b"u:a\t#\tB\t0.00000"


def test_a_dump_longer_than_its_buffer_is_whole():
    model = parse_model(model_text([], [b"%d" % i for i in range(700)], [b"b"], {7: 1}), "m")
    lines = [f"b\t{i // 700}\t{i % 700}\t{int(i == 7)}\n" for i in range(700 * 700)]
    assert text_of(model, write_dump, 0, True) == "".join([*lines, "\n"]).encode()


@given(models(st.text("ab é\t", max_size=4).map(str.encode)), st.booleans())
def test_a_dump_is_a_valid_patch(parts, zeros):
    labels = [b"L%d" % i for i in range(len(parts[0]))]
    model = parse_model(model_text([], labels, *parts[1:]), "m")
    restored = patched(text_of(model, write_dump, 3, zeros), model_text([], labels, parts[1], {}))
    assert text_of(restored) == text_of(model)


def test_update_sets_clears_and_compacts(put):
    patch = b"u:a  #  A  7\nb A B 0\n\nu:a # A 0x1p+1\n*x y # B 0\n*x y B A 0\n"
    model = call("update", "-cm", put("m", MODEL), stdin=patch).out
    assert model == rewritten(
        model_text([b"u:%x[0,0]", b"b"], [b"A", b"B"], NAMES[:2], {0: 2, 3: -2})
    )


def test_extra_spaces_in_a_patch_are_not_part_of_a_name():
    assert text_of(patched(b"u:a  # A 7"), write_dump) == DUMP.replace(b"1.5", b"7.0")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"u:a # A", "expected observation"),
        (b"u:z # A 1", "no observation 'u:z'"),
        (b"u:a # C 1", "no label 'C'"),
        (b"b C A 1", "no label 'C'"),
        (b"b # A 1", "give a previous label"),
        (b"u:a A A 1", "has no pair weights"),
        (b"u:a # A 1,5", "not a number"),
        (b"u:a # A inf", "not a number"),
    ],
)
def test_a_bad_patch_line_is_located(line, cause):
    with pytest.raises(ModelError, match=f"^patch:2: .*{cause}"):
        patched(b"b A A 1\n" + line)


def test_a_label_named_hash_is_refused_only_where_it_is_ambiguous():
    data = MODEL.replace(b"1:A,", b"1:#,")
    indices = np.array([*weights_by_index(patched(b"u:a # B 1\nb # # 1", data))])
    assert set(indices) - set(WEIGHTS) == {1, 4}
    with pytest.raises(ModelError, match="ambiguous"):
        patched(b"*x y # B 1", data)


@given(damaged(DUMP))
def test_a_damaged_patch_is_refused_or_gives_a_sound_model(patch):
    try:
        data = text_of(patched(patch))
    except ModelError as error:
        assert str(error).startswith("patch:")
    else:
        assert rewritten(data) == data


@pytest.fixture(scope="module", params=["l-bfgs", "rprop"])
def saved(request, tmp_path_factory):
    """A solver's name, its state file's bytes, and the model's path."""
    folder = tmp_path_factory.mktemp("state")
    (folder / "p").write_bytes(PATTERNS)
    flags = "-a", request.param, "-i", 4, "-p", folder / "p", "--sstate", folder / "state"
    call("train", *flags, "-", folder / "model", stdin=TRAIN)
    return request.param, (folder / "state").read_bytes(), folder / "model"


def with_array(data, name, change):
    arrays, out = dict(np.load(io.BytesIO(data))), io.BytesIO()
    np.savez(out, **(arrays | {name: change(arrays[name])}))
    return out.getvalue()


def test_a_state_survives_the_round_trip(saved):
    algo, data, model = *saved[:2], load_model(saved[2])
    out = io.BytesIO()
    write_state(parse_state(data, "s", algo, model), algo, model, out)
    before, after = np.load(io.BytesIO(data)), np.load(io.BytesIO(out.getvalue()))
    assert before["rows"].any() and all(np.array_equal(before[k], after[k]) for k in before)


def test_foreign_states_are_refused(saved):
    algo, data, model = *saved[:2], load_model(saved[2])
    with pytest.raises(ModelError, match=f"saved by {algo}"):
        parse_state(data, "s", "rprop" if algo == "l-bfgs" else "l-bfgs", model)
    pickled = with_array(data, "rows", lambda rows: rows.astype(object))
    for other in (b"", b"#state#0#5#12\n0 0x0p+0\n", data[:-30], MODEL, pickled):
        with pytest.raises(ModelError, match=r"^s: not a solver state"):
            parse_state(other, "s", algo, model)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rows", lambda rows: rows[:-1]),
        ("rows", lambda rows: rows[:, 1:]),
        ("rows", lambda rows: rows * np.nan),
        ("keys", lambda keys: keys + 999),
        ("keys", lambda keys: keys + (999 << 30)),
        ("labels_ends", lambda ends: ends + 999),
        ("observations_ends", lambda ends: -ends),
        ("about", lambda about: json.dumps(json.loads(str(about)) | {"history": [1]})),
    ],
)
def test_a_state_whose_parts_disagree_is_refused(saved, name, change):
    with pytest.raises(ModelError, match="not a solver state"):
        parse_state(with_array(saved[1], name, change), "s", saved[0], load_model(saved[2]))


@given(st.data())
def test_a_damaged_state_is_refused_or_unchanged(saved, draws):
    algo, data, model = *saved[:2], load_model(saved[2])
    try:
        state = parse_state(draws.draw(damaged(data)), "s", algo, model)
    except ModelError as error:
        assert str(error).startswith("s: ")
    else:
        assert np.array_equal(state.rows, parse_state(data, "s", algo, model).rows)
