import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnbench.base.errors import UsageError
from rnnbench.workloads.rnn.shapes_file import Shape, parse_shapes

CLEAN = "name,cell,batch,steps,hidden\ncafé,lstm,16,25,1024\nb,rnn-relu,1,50,512\n"
EXPECTED = [
    Shape(16, 25, 1024, 1024, "lstm", name="café"),
    Shape(1, 50, 512, 512, "rnn-relu", name="b"),
]
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "My shapes: batch, steps and hidden\n,,,,\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# batch,steps,hidden\n" + CLEAN.replace("\nb,", '\n# a 5" disk,"\n\n,,,,\nb,'),
    "commented header": "# " + CLEAN,
    "repeated header": CLEAN + CLEAN.splitlines()[0],
    "total": CLEAN + "Total,,17,75,1536\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "wide digits": CLEAN.replace("16", "\uff11\uff16"),
    "footer": CLEAN + "Exported on 2026-01-02 10:00\n",
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "quoted": "\n".join(
        ", ".join(f'"{x}" ' for x in line.split(",")) for line in CLEAN.splitlines()
    ),
    "headings": CLEAN.replace("cell,batch,steps,hidden", "Cell Type,N,Timesteps,Hidden Units (H)"),
    "floats": CLEAN.replace("512", "512.0").replace("1024", "1.024E+03"),
    "thousands": CLEAN.replace("1024", '"1,024"'),
    "decimal comma": CLEAN.replace(",", ";").replace("512", "512,0").replace("1024", "1\u00a0024"),
    "vanilla": CLEAN.replace("rnn-relu", "Vanilla").replace("lstm", "LSTM"),
    "reordered, with an index": ",hidden,seq_len,batch_size,cell,name\n"
    "0,1024,25,16,lstm,café\n1,512,50,1,relu,b",
    "markdown": "|name|cell|batch|steps|hidden|\n|-|-|-|-|-|\n"
    "|café|lstm|16|25|1024|\n|b|relu|1|50|512|",
}


def parse(text):
    return parse_shapes(text.encode(), "f.csv")


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(way):
    assert parse(SAVED[way])[0] == EXPECTED


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(encoding):
    assert parse_shapes(CLEAN.encode(encoding), "f.csv") == (EXPECTED, [])


def test_optional_columns():
    shapes, _ = parse(
        "batch,steps,input,hidden,mode,layers,bidirectional\n1,2,3,4,Train,2.0,YES\n1,2,,4,,,\n"
    )
    assert shapes == [Shape(1, 2, 3, 4, None, ("training",), 2, True), Shape(1, 2, 4, 4)]


def test_nothing_is_passed_over_in_silence():
    shapes, notes = parse("batch,steps,hidden,dropout\n1,2,3,0.5\nBig ones\n#4,5,6\n")
    assert len(shapes) == 1
    for note, words in zip(
        notes, ["'dropout' is not used", "line 3: skipped", "line 4: skipped"], strict=True
    ):
        assert words in note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch,steps,hidden\n1,2,1.024", "line 2, column 3 .*thousands or a decimal"),
        ("batch;steps;hidden\n1;2;2,000", "line 2, column 3 .*thousands or a decimal"),
        ("batch,steps,hidden\n1,2,1,024", "line 2, column 4: '024' has no heading"),
        ("batch,steps,hidden,input\n1,2,1,024", "line 2, column 4 .*split at its comma"),
        ("batch,steps,hidden\n\n1,,3", "line 3, column 2 .*steps is empty"),
        ("batch,steps,hidden\n#DIV/0!,2,3", "line 2, column 1 .*not a whole number"),
        ("batch,steps,hidden\n1,2.5,3", "line 2, column 2 .*not a whole number"),
        ("batch,steps,hidden\n1,2,3\n4;5;6", "line 3, column 1"),
        ("batch,steps,hidden\n1,2,3\n4", "line 3, column 2"),
        ("batch,steps,hidden\n1,2,99999999", "from 1 to 10,000,000"),
        ("batch,N,steps,hidden\n1,1,2,3", "line 1, column 2 .*second column for batch"),
        ("cell,batch,steps,hidden\nrnn,1,2,3", "line 2, column 1 .*rnn-relu or rnn-tanh"),
        ('name,batch,steps,hidden\n"a,1,2,3\nb,1,2,3', "line 2: check the quotes"),
        ("1,2,3\nbatch,steps,hidden\n1,2,3", "line 1, column 1 .*above the headings"),
        ("batch steps hidden layers\n8 9 1 024", "'1 024' may be one value or two"),
        ("batch steps hidden input\n8 9 2 560", "'2 560' may be one value or two"),
        ("name  batch steps hidden input\nnet 3  8 9 64", "'net 3' may be one value or two"),
        ("LSTM and GRU\nbatch,steps,hidden\n1,2,3", "line 1 names gru and lstm"),
        ("batch,steps\n1,2", "line 1: no column for hidden"),
        ("1,2,3", "no headings"),
        ("", "no headings"),
        ("batch,steps,hidden\n", "no shapes"),
        ("PK\x03\x04", "save it as CSV"),
        pytest.param("x" * 11_000_000, "10 MB", id="huge"),
        pytest.param("batch,steps,hidden\n" + "1,2,3\n" * 20_001, "20,000 cases", id="many"),
    ],
)
def test_refusals_name_the_place(text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


@given(
    st.binary()
    | st.text('0123456789,;\t"#.e \r\nx').map(lambda x: f"batch,steps,hidden\n{x}".encode())
)
def test_any_file_gives_shapes_or_a_clear_error(content):
    with contextlib.suppress(UsageError):
        assert all(min(x.batch, x.steps, x.hidden) >= 1 for x in parse_shapes(content, "f")[0])


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("N,T,H,Recurrent Type\n1,2,3,Vanilla\n1,2,3,GRU", ["rnn-relu", "gru"]),
        ("N,T,H,Network\n1,2,3,gru\n1,2,3,LSTM", ["gru", "lstm"]),
        ("name,N,T,H\ngru_small,1,2,3\ncongruent,1,2,3", ["gru", None]),
        ("Layers - GRU,N,T,H\n,1,2,3\nLayers - LSTM,N,T,H\n,1,2,3", ["gru", "lstm"]),
        ("GRU sizes\nN,T,H\n1,2,3\nVanilla RNNs\n1,2,3", ["gru", "rnn-relu"]),
        ("GRU sizes\nN,T,H,cell\n1,2,3,lstm\n1,2,3,", ["lstm", "gru"]),
    ],
)
def test_a_cell_named_anywhere_is_never_read_as_an_lstm(text, cells):
    assert [shape.cell for shape in parse(text)[0]] == cells


@pytest.mark.parametrize(
    "text",
    [
        "name batch steps hidden layers\nencoder 1 100 128 2",
        "name    batch steps hidden layers\nencoder 1     100   128    2",
        "   name batch steps hidden layers\nencoder     1   100    128      2",
    ],
)
def test_spaces_with_one_reading_are_read(text):
    assert parse(text)[0] == [Shape(1, 100, 128, 128, layers=2, name="encoder")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["a", "é", "größe µ", "“x” \u2013 €", "кодер", "编码器", "🙂"])
@pytest.mark.parametrize("padding", ["", "\n", "\n\x1a"])
def test_short_tables_keep_their_names_in_every_encoding(name, encoding, padding):
    content = f"name,N,T,H\n{name},1,2,3{padding}".encode(encoding, errors="replace")
    expected = name.encode(encoding, errors="replace").decode(encoding)
    assert parse_shapes(content, "f")[0] == [Shape(1, 2, 3, 3, name=expected)]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("语音识别", "gbk"),
        ("распознавание речи", "cp1251"),
        ("сеть 1", "cp1251"),
        ("モデル", "cp932"),
    ],
)
def test_names_survive_a_spreadsheet_of_another_country(name, encoding):
    content = f"name,N,T,H\r\n{name},1,2,3\r\n".encode(encoding)
    assert parse_shapes(content, "f")[0] == [Shape(1, 2, 3, 3, name=name)]


def test_lengths_and_projections_are_columns():
    text = b"batch,steps,hidden,Min Steps,proj_size\n2,9,8,3,4\n2,9,8,0,\n"
    assert [(x.min_steps, x.projection) for x in parse_shapes(text, "f")[0]] == [(3, 4), (0, None)]
    with pytest.raises(UsageError, match=r"line 2, column 4.*more than the row's steps"):
        parse_shapes(text.replace(b"9,8,3", b"2,8,3"), "f")
