import gzip

import numpy as np
import pandas as pd
import pytest

from tabpfn_mt.datasets import readers
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.user_files import UserFile

CLEAN = "city,price,day,y\nZürich,1234.5,2024-01-31,1\nOslo,-0.25,2024-02-01,2\nOslo,,2024-02-02,1\n"
FRAME = pd.DataFrame(
    {
        "city": ["Zürich", "Oslo", "Oslo"],
        "price": [1234.5, -0.25, np.nan],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02"]),
        "y": [1, 2, 1],
    }
)


@pytest.fixture
def save(tmp_path):
    def saved(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return UserFile(path=tmp_path / name, **{"targets": ["y"], **options})

    return saved


def assert_is_the_table(file):
    dataset = file.load()
    assert list(dataset.X) == ["city", "price", "day"]
    assert dataset.X["city"].tolist() == ["Zürich", "Oslo", "Oslo"]
    np.testing.assert_array_equal(dataset.X["price"], [1234.5, -0.25, np.nan])
    assert dataset.X["day"].tolist() == [19753, 19754, 19755]
    assert dataset.Y["y"].tolist() == ["1", "2", "1"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", ",\n") + "\n,,,,\n",
        CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
        "Sales, by city\n\n" + CLEAN + "city,price,day,y\n",
        CLEAN.replace("y\n", "y\n,-,,-\n", 1),
        "sep=;\ncity;price;day;y\nZürich;1.234,5;31.01.2024;1,0\nOslo;-0,25;01.02.2024;2\nOslo;#N/A;02.02.2024;1\n",
        'city,price,day,y\nZürich,"$1,234.50",1/31/2024,1\nOslo,($0.25),2/1/2024,2.0\nOslo,n/a,2/2/2024,1\n',
        "city;price;day;y\nZürich;1 234,5 €;31 Jan 2024;1\nOslo;0,25-;1 Feb 2024;2\nOslo;-;2 Feb 2024;1\n",
    ],
)
def test_text_as_people_save_it(save, text):
    assert_is_the_table(save(text))


def test_other_formats_give_the_same_table(save, tmp_path):
    assert_is_the_table(save(gzip.compress(CLEAN.encode()), "table.CSV.gz"))
    assert_is_the_table(save(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_is_the_table(save(FRAME.convert_dtypes().to_parquet(), "table.parquet"))
    header = "@relation t\n@attribute city {Oslo,Zürich,Rome}\n@attribute price real\n@attribute day string\n"
    rows = CLEAN.partition("\n")[2].replace(",,", ",?,")
    assert_is_the_table(save(f"{header}@attribute y {{1,2}}\n@data\n{rows}", "table.arff"))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"notes": ["read me"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_is_the_table(UserFile(path=tmp_path / "book.xlsx", targets=["y"]))


def test_two_sheets_with_the_targets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME[::-1].to_excel(book, sheet_name="Old", index=False)
        FRAME.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(UserError, match=r"'Old' and 'New'.*--sheet"):
        UserFile(path=tmp_path / "book.xlsx", targets=["y"]).load()
    assert_is_the_table(UserFile(path=tmp_path / "book.xlsx", targets=["y"], sheet="New"))


@pytest.mark.parametrize("seed", range(3))
def test_decimal_commas_lose_no_digit(save, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-9, 9, (30, 3)), columns=["a", "b", "y"])
    read = save(frame.to_csv(sep=";", decimal=",", index=False)).read().frame
    np.testing.assert_array_equal(read, frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1.234;a\n2.500;b\n", "line 2, column 'x': '1.234' could hold decimals or thousands"),
        ('x,y\n7,a\n"1,234",b\n', "line 3, column 'x': '1,234' could hold decimals or thousands"),
        ("x;y\n1,5;a\n2,5;b\n3.5;a\n", "line 4, column 'x': '3.5' has another decimal mark"),
        ("x,y\n01/01/2024,a\n01/02/2024,b\n", "line 3, column 'x': '01/02/2024' could be day/month"),
        ("x,y\n1.5,a\n2.5,b\n3.5,a\n4.5,b\n<0.1,a\n", "line 6, column 'x': '<0.1' is not a number"),
        ("x,y\n1.5,a\n1e999,b\n", "line 3, column 'x': '1e999' is not finite"),
        ("x,y\n1,a\n1,5,b\n", "line 3 has 3 fields where the header has 2"),
        ("x,y\n1,a\n2\n", "line 3 has 1 fields"),
        ('x,y\n1,"a\n2,b\n', "line 2 has a stray or unclosed quote"),
        ("shop,y\nA,1.5\nB,2.5\nTotal,4\n", "line 4 starts with 'Total'"),
        ("x,x,y\n1,2,a\n", "2 columns are called 'x'"),
        ("x,Y\n1,a\n", "unknown column 'y'; the nearest valid choice is 'Y'"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        ("x,y\n1,\n2,\n", "target 'y' has no values"),
        ("x,y\n1,a\n1,b\n", r"no column is left.*x \(constant\)"),
        ("x,y\n1,a\n2,é\n".encode("cp1252"), "line 3 is not UTF-8.*--encoding"),
    ],
)
def test_doubtful_files_get_one_line_with_the_cause(save, content, message):
    with pytest.raises(UserError, match=rf"table\.csv: .*{message}") as caught:
        save(content).load()
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.arff", "t.csv.gz", "t.mat"])
def test_a_file_that_is_not_what_its_name_says(save, name):
    with pytest.raises(UserError, match=f"{name}: "):
        save(CLEAN, name).load()


def test_the_size_limit_counts_unpacked_bytes(save, monkeypatch):
    monkeypatch.setattr(readers, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="larger than the limit"):
        save(gzip.compress(CLEAN.encode() * 100), "t.csv.gz").load()


def test_doubt_is_settled_by_an_option_or_another_column(save):
    text = "x;y\n1.234;a\n2.500;b\n"
    assert save(text, decimal=".").load().X["x"].tolist() == [1.234, 2.5]
    assert save(text, decimal=",").load().X["x"].tolist() == [1234, 2500]
    dataset = save("x;z;y\n1.234;0,5%;a\n2.500;50%;b\n").load()
    assert dataset.X.to_dict("list") == {"x": [1234, 2500], "z": [0.005, 0.5]}


def test_roles_are_inferred_reported_and_can_be_overridden(save):
    rows = np.arange(24)
    frame = pd.DataFrame({"patient_id": rows * 7, "name": [f"p{row}" for row in rows], "year": 2000 + rows}).assign(
        zip=["01234", "90210"] * 12, country=["NA", "DE", "FR"] * 8, one=1, grade=rows % 3, y=rows * 1.5
    )
    frame.loc[0, "y"] = np.nan
    file = save(frame.to_csv(), targets=["grade", "y"])
    assert file.read().summary() == [
        "targets: grade (3 classes), y (numeric, 1 missing)",
        "numeric: year",
        "categorical: zip, country (8 missing)",
        "ignored: unnamed 1 (identifier or free text), patient_id (identifier or free text), "
        "name (identifier or free text), one (constant)",
    ]
    assert (len(file.load().X), file.load().note) == (23, "Without 1 rows that lack a target.")
    told = save(
        frame.to_csv(), targets=["grade"], numeric=["grade", "patient_id"], categorical=["country"], ignore=["y"]
    )
    dataset = told.load()
    assert list(dataset.X) == ["patient_id", "year", "zip", "country"] and dataset.target_kinds == {"grade": "numeric"}
    assert list(dataset.X["country"].cat.categories) == ["DE", "FR", "NA"]
    with pytest.raises(UserError, match="different text in nearly every row"):
        save(frame.to_csv(), targets=["name"]).load()
    with pytest.raises(UserError, match="both ignored and numeric"):
        save(frame.to_csv(), ignore=["one"], numeric=["one"]).load()


def test_new_rows_are_read_as_the_training_rows_were(save):
    train = save("zip;ok;size;day;y\n01234;True;1,5;31/01/2024;a\n90210;False;2,5;01/01/2024;b\n")
    table = train.read()
    new = save("day;size;ok;zip;ref\n01/02/2024;1.234;TRUE;1234;007\n", "new.csv").path
    features, kept = train.read_new_rows(new, table, ["ref"])
    assert features.iloc[0].to_dict() == {"zip": "01234", "ok": "True", "size": 1234, "day": 19754}
    assert kept["ref"].tolist() == ["007"]
    with pytest.raises(UserError, match=r"new\.csv: lacks the training columns 'size', 'day'"):
        train.read_new_rows(save("zip,ok\n1,True\n", "new.csv").path, table)
    with pytest.raises(UserError, match="line 2, column 'size': 'big' is not a number"):
        train.read_new_rows(save("zip,ok,size,day\n1,True,big,\n", "new.csv").path, table)
    with pytest.raises(UserError, match="'day' holds dates in one file and plain numbers in the other"):
        train.read_new_rows(save("zip,ok,size,day\n1,True,2,45323\n", "new.csv").path, table)


def test_a_value_or_a_title_that_spells_the_target_is_not_the_header(save):
    dataset = save("target,y\n,a,b,c,y\n0,1,2,3,y\n1,4,5,6,n\n").load()
    assert (list(dataset.X), dataset.Y["y"].tolist()) == (["a", "b", "c"], ["y", "n"])
