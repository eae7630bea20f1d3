import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from skstrf._formats import read_table, write_table

CLEAN = "word,onset,segment\ncafé,0.5,1\nnull,1.25,1\nnan,12.125,2\n"
EXPECTED = pd.DataFrame(
    {"word": ["café", "null", "nan"], "onset": [0.5, 1.25, 12.125], "segment": [1, 1, 2]}
)
OPTIONS = {"required": ["word", "onset"], "numeric": ["onset", "segment"], "complete": ["onset"]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("word,onset,segment", "Word ,ONSET,Segment"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        CLEAN.replace("0.5", '"5E-01"'),
        CLEAN.replace("null", "word,onset,segment\nnull"),
        CLEAN + "\n,,\n  \n\x1a",
        "Words of chapter one\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("null", '"","",""\n"null"'),
    ],
    ids=range(20),
)
def test_files_as_people_save_them(read, content):
    assert_frame_equal(read(content, **OPTIONS), EXPECTED)


@given(
    words=st.lists(st.text("aéßʃˈəæ日я’£😀", min_size=1, max_size=4), min_size=1, max_size=9),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
)
def test_any_script_survives_any_unicode_encoding(read, words, encoding):
    content = "word,onset\n" + "".join(f"{word},{i}.5\n" for i, word in enumerate(words))
    assert read(content.encode(encoding), **OPTIONS)["word"].tolist() == words


def test_a_legacy_encoding_is_refused_with_its_line(read):
    with pytest.raises(ValueError, match=r"line 2: .* Save it as UTF-8"):
        read(CLEAN.encode("cp1252"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("word,onset\n", "no rows"),
        (b"PK\x03\x04", "workbook"),
        (CLEAN.replace("onset", "start"), r"lacks the column\(s\) \['onset'\]"),
        (CLEAN.replace("segment", "onset"), "several columns"),
        (CLEAN.replace("1.25", "#REF!"), "line 3: '#REF!' in column 'onset' is not a number"),
        (CLEAN.replace("1.25", "1_25"), "not a number"),
        (CLEAN.replace("1.25", ""), "line 3: 'onset' has no value"),
        (CLEAN.replace("1.25", "inf"), "line 3: 'onset' is infinite"),
        (CLEAN.replace("1.25", "1,25"), "line 3: expected 3 cells"),
        (CLEAN.replace(",2\n", "\n"), "line 4: expected 3 cells"),
        (CLEAN + "Total,13.875,4\n", "line 5 is a row of totals"),
        ("word;onset\na;1,250\nb;2,500\n", "thousands separator"),
        ("word;onset;x\na;1.250;0,5\nb;2;0,25\n", "thousands separator"),
    ],
)
def test_faults_and_ambiguities_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, **OPTIONS)


def test_words_that_look_like_something_else_stay_words(read):
    words = ['"Oh', "dear", 'me"', "NA", "total"]
    content = "word\tonset\n" + "".join(f"{word}\t{i}\n" for i, word in enumerate(words))
    assert read(content, **OPTIONS)["word"].tolist() == words


def test_types_are_inferred_but_identifiers_stay_text(read):
    table = read("id,code,age,ok\n01,1,n/a,True\n02,2,9.5,False\n", text=["code"])
    expected = {"id": ["01", "02"], "code": ["1", "2"], "age": [np.nan, 9.5], "ok": [True, False]}
    assert_frame_equal(table, pd.DataFrame(expected))


def test_a_dataframe_follows_the_same_rules_and_is_not_modified():
    frame = pd.DataFrame({"Word": ["a", "b"], "Onset": ["0.5", 2]}, index=[7, 9])
    before = frame.copy()
    assert read_table(frame, **OPTIONS)["onset"].to_dict() == {7: 0.5, 9: 2.0}
    assert_frame_equal(frame, before)
    with pytest.raises(ValueError, match="row 9: 'soon'"):
        read_table(frame.assign(Onset=[1, "soon"]), **OPTIONS)


def test_the_real_word_table_equals_what_pandas_reads(test_data):
    path = test_data / "trf/alice/AliceChapterOne-EEG.csv"
    assert_frame_equal(read_table(path), pd.read_csv(path))


def test_formulas_are_defused_but_negative_numbers_are_not(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "plain"], "r": [-0.5, 0.25, np.nan]})
    path = write_table(frame, tmp_path / "new/table.csv")
    assert path.read_text() == "'=name,r\n'=1+1,-0.5\n'@a,0.25\nplain,\n"
    assert_frame_equal(read_table(path), frame)


@given(
    rows=st.lists(
        st.tuples(
            st.text("ab,;\t\"'=-é\n", min_size=1).filter(lambda word: word == word.strip()),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    ),
    suffix=st.sampled_from(["csv", "tsv"]),
)
@example(rows=[("a,1\nb", 2.0)], suffix="csv")
def test_what_is_written_is_read_back(tmp_path, rows, suffix):
    frame = pd.DataFrame(rows, columns=["word", "onset"])
    path = write_table(frame, tmp_path / f"table.{suffix}")
    assert_frame_equal(read_table(path, **OPTIONS), frame, check_exact=True)


@given(
    words=st.lists(st.sampled_from(['"Oh', 'me"', "a", '"', 'it"s', '""b']), min_size=2),
    separator=st.sampled_from(",\t;"),
    ends=st.lists(st.booleans(), min_size=1),
    word_first=st.booleans(),
    title=st.sampled_from(["", '"Chapter one\n']),
)
def test_no_row_is_lost_to_a_quotation_mark(read, words, separator, ends, word_first, title):
    rows = [["word", "onset"], *([word, str(i)] for i, word in enumerate(words))]
    lines = [
        separator.join(row[:: 1 if word_first else -1]) + separator * ends[i % len(ends)]
        for i, row in enumerate(rows)
    ]
    table = read(title + "\n".join(lines), required=["word", "onset"])
    assert table["onset"].tolist() == list(range(len(words)))


def test_a_line_break_in_a_cell_is_told_from_joined_rows(read):
    assert read('word,onset\n"a\nb",1\nc,2\n', **OPTIONS)["word"].tolist() == ["a\nb", "c"]
    assert read('onset,word\n1,"a\nb"\n2,c\n', **OPTIONS)["word"].tolist() == ["a\nb", "c"]
    with pytest.raises(ValueError, match="line 2: a quotation mark joins the lines up to 4"):
        read('word,onset\n"a,1\nnote\nb",2\n', **OPTIONS)


def test_messages_stay_short_and_name_a_column_once():
    with pytest.raises(ValueError, match=r"column\(s\) \['onset'\]\. "):
        read_table(pd.DataFrame({"a": [1]}), required=["onset", "onset"])
    with pytest.raises(ValueError, match="is not a number") as caught:
        read_table(pd.DataFrame({"a": [np.arange(768.0)]}), numeric=["a"])
    assert len(str(caught.value)) < 200


def test_a_setting_called_mean_makes_no_row_of_totals(read):
    assert len(read("model,step,pooling\na,1,mean\nb,2,mean\nc,3,mean\n")) == 3


@pytest.mark.parametrize("title", ["", "My table\n"])
@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize("columns", [["a", "n"], ["a", "b", "c"], ["word", "a"]])
def test_decimal_commas_do_not_hide_the_header(tmp_path, title, separator, columns):
    numbers = dict.fromkeys("abc", (0.05, 1.5e-7, 2.5))
    table = pd.DataFrame(numbers | {"n": [1, 2, 3], "word": ["x", "y", "z"]})[columns]
    text = table.to_csv(index=False, sep=separator, decimal=",", lineterminator="\n")
    (path := tmp_path / "table.csv").write_text(title + text)
    assert read_table(path).to_dict("list") == table.to_dict("list")


def test_one_column_with_decimal_commas_keeps_its_header(tmp_path):
    (path := tmp_path / "table.csv").write_text("a\n0,5\n0,25\n")
    assert read_table(path).to_dict("list") == {"a": [0.5, 0.25]}


@pytest.mark.parametrize(("suffix", "first"), [("tsv", "2.500"), ("csv", "2.5")])
def test_a_list_in_one_column_does_not_change_the_decimal_mark(tmp_path, suffix, first):
    (path := tmp_path / f"events.{suffix}").write_text(f"onset\tkeys\n{first}\t1,3\n7.125\t2\n")
    expected = {"onset": [2.5, 7.125], "keys": ["1,3", "2"]}
    assert read_table(path, numeric=["onset"]).to_dict("list") == expected
    with pytest.raises(ValueError, match="thousands separator"):
        read_table(path, numeric=True)


def test_an_empty_line_in_the_only_column_is_an_empty_cell(read):
    expected = pd.DataFrame({"pitch": [np.nan, 1.5, np.nan, np.nan, 2]})
    assert_frame_equal(read('pitch\n\n1.5\n\n""\n2\n\n'), expected)
    assert read("word\na\nword\n")["word"].tolist() == ["a", "word"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\n1\n\n2\n", "line 3: 'a' has no value"),
        ("a,b\n1,2\n,\n3,4\n", "line 3: 'a' has no value"),
        ("Title\n\na,b\n1,2\n3,#N/A\n", "line 5: 'b' has no value"),
        ("a,b\n1,2\n1,2\n3,x\n", "line 4: 'x' in column 'b'"),
        ('"a","b"\n"1\n",2\n3,x\n', "line 4: 'x' in column 'b'"),
    ],
)
def test_every_cell_can_be_asked_to_be_a_number(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, numeric=True, complete=True)


def test_what_r_writes_keeps_row_names_and_identifiers(read):
    table = read('"";"id";"x"\n"1";"007";0,5\n"2";NA;1,250\n')
    assert table.to_dict("list") == {"Unnamed: 0": [1, 2], "id": ["007", "NA"], "x": [0.5, 1.25]}
