import pytest

from pipeline.base.errors import FormatError
from pipeline.formats import table


@pytest.mark.parametrize(
    "text",
    [
        'audio_file,start,text\n007.wav,1.250,"Yes, no"\nb.wav,2,\n',
        '"audio_file", "start", "text"\n"007.wav", 1.250, "Yes, no"\nb.wav, 2\n',
        "\ufeffAudio File;START;Text;\r\n007.wav;1,250;Yes, no;\r\n;;;\r\nb.wav;2;;\r\n",
        "sep=;\naudio_file;start;text\n007.wav;1,250;Yes, no\nb.wav;2;\n",
        "Field trip, May\n\naudio-file\tstart\ttext\n007.wav\t1.250\tYes, no\nb.wav\t2\t\n",
        'Field trip,,,\n,audio_file,start,text\n0,007.wav,1.250,"Yes, no"\n1,b.wav,2,\n',
    ],
)
def test_spreadsheet_forms_give_the_same_rows(saved, text):
    assert [row.cells for row in table.read(saved(text))] == [
        {"audio_file": "007.wav", "start": "1.250", "text": "Yes, no"},
        {"audio_file": "b.wav", "start": "2", "text": ""},
    ]


def test_rows_know_their_lines(saved):
    assert [row.line for row in table.read(saved('sep=,\na,b\n1,"x\ny"\n\n2,z\n'))] == [3, 6]


@pytest.mark.parametrize("sentences", [['"Open', "plain", 'shut"'], ['"Hi," he said', '"Open']])
def test_common_voice_quotes_are_text(saved, sentences):
    text = "path\tsentence\tage\n" + "".join(f"a.mp3\t{sentence}\t\n" for sentence in sentences)
    assert [row.cells["sentence"] for row in table.read(saved(text))] == sentences


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n1,yes, no\n3,4\n", "line 3: 3 cells under 2"),
        ('a,b\n1,"open\n2,x\n', "line 2: quotation marks"),
        ("Text,text\n1,2\n", "2 columns are headed 'text'"),
        ("\n", "empty"),
    ],
)
def test_refusals(saved, text, cause):
    with pytest.raises(FormatError, match=cause):
        table.read(saved(text))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1.234", 1.234),
        ("0,125", 0.125),
        ("1,5 s", 1.5),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1:00:02", 3602),
        ("01:23,5", 83.5),
    ],
)
def test_seconds(text, seconds):
    assert table.parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["1,234", "1:23", "nan", "5 ms", ""])
def test_ambiguous_or_false_seconds(text):
    with pytest.raises(FormatError, match=repr(text)):
        table.parse_seconds(text)


def test_formulas_stay_text():
    assert table.render_rows(["a"], [["=1+1"], ["@U"], ["@"], [-1.5]]) == "a\n'=1+1\n'@U\n@\n-1.5\n"


@pytest.mark.parametrize(
    ("heading", "rows", "faulty"),
    [
        ("speaker", "a,Yes,please|b,No,Ann|c,Fine,Ben", [2]),
        ("speaker", "a,Yes,please|b,No|c,Fine", [2]),
        ("speaker", "a,Yes,please|b,No,s01", [2]),
        ("speaker", "a,Yes,Tom.|b,No,Ann", [2]),
        ("speaker", "a,Yes,please|b,Sit please,ann|c,Fine,ann", [2]),
        ("gender", "a,Yes,thank you|b,No|c,Fine,F", [2]),
        ("speaker", 'a,"Yes",please|b,No,Ann', []),
        ("speaker", "a,Yes.,carl|b,No.,Ann", []),
        ("speaker", "a,Yes,carl|b,No,ann|c,Fine,ann", []),
        ("speaker", "a,Yes,Mary Ann|b,No,s01", []),
        ("speaker", "a,Yes,ann|b,No,", []),
        ("notes", "a,Yes,too loud|b,No,|c,Fine,", []),
    ],
)
def test_text_that_runs_on_without_a_space_is_marked(saved, heading, rows, faulty):
    path = saved(f"audio,text,{heading}\n" + rows.replace("|", "\n"))
    read = table.read_manifest(path, lambda headings: {name: name for name in headings if name.isalpha()})
    assert [row.line for row in read if row.fault] == faulty
