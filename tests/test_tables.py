"""Text tables as people really save them."""

import numpy as np
import pandas as pd
import pytest

import eigenpack as ep

CLEAN = "name,height,weight,team\nann,1.5,60,red\nbob,1.75,82.5,red\ncy,2,1000,blue\n"
VALUES = [[1.5, 60], [1.75, 82.5], [2, 1000]]


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return ep.read(tmp_path / name, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "  "),
        CLEAN.replace("1.5", '"1,5"').replace("1.75", '"1,75"').replace("82.5", '"82,5"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Team sizes, 2024\n\n" + CLEAN,
        "Team sizes,,,\nExported,2024,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    ],
)
def test_every_spelling_gives_the_clean_result(read, text):
    vectors = read(text)
    assert vectors.keys.tolist() == ["ann", "bob", "cy"]
    assert vectors.matrix.tolist() == VALUES
    assert vectors.metadata.to_pydict() == {"team": ["red", "red", "blue"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("82.5", "heavy"), r"line 3, column 'weight' holds 'heavy'"),
        (CLEAN.replace("1000", '"1,00"'), "grouping"),
        (CLEAN.replace("60", "$60").replace("82.5", "$82"), "currency"),
        ('a,b\n"1,200",3\n"4,500",6\n', "decimals or thousands"),
        (CLEAN + "dee,1\n", "line 5: there are 2 cells"),
        (CLEAN.replace("ann", "name,m,kg,colour\nann"), "line 2"),
        (CLEAN.replace("bob", '"bob'), "quoted cell"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.replace("bob", "béa").encode("cp1252"), "encoding"),
        ("0,1,2\n5,3,8\n2,2,9\n", "names or data"),
        ("id,x\n1,2.5\n1,3.5\n", "repeat.*--no-key"),
        ("doc_id,user_id,x\n1,5,2.5\n2,6,3.5\n", "--key"),
        ('a,b\n"[1,2]","[3,4]"\n', "--columns"),
        ('id,v\na,"[0.1 0.2]"\nb,"[0.1 ... 0.2]"\n', r"line 3.*'\.\.\.'"),
        ('id,v\na,"[1,2]"\nb,"[1,2]"\nc,"[1,2,3]"\n', "line 4.*3 values"),
        ('id,v\na,"[1,,2]"\n', "empty value"),
        ("name,team\nann,red\nbob,blue\n", "no column of vectors"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_cause(read, text, cause):
    with pytest.raises(ep.InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "cell",
    [
        "[0.1, 0.2]",
        "[0.1\n 0.2]",
        "{0.1,0.2}",
        "[np.float64(0.1), np.float64(0.2)]",
        "0.1 0.2",
        "array([0.1, 0.2], dtype=float32)",
        "[1.e-01 2.e-01]",
        "[0,1; 0,2]",
    ],
)
def test_a_vector_in_one_cell(read, cell):
    vectors = read(f'id,embedding,year\na,"{cell}",1\nb,"{cell}",2\n')
    assert vectors.matrix.tolist() == [[0.1, 0.2]] * 2
    assert read(f'embedding\n"{cell}"\n"{cell}"\n').matrix.tolist() == [[0.1, 0.2]] * 2


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (pd.DataFrame(VALUES, index=[7, 8, 9]).to_csv(), [7, 8, 9]),
        (pd.DataFrame(VALUES).to_csv(index=False), [0, 1, 2]),
        ("x,ID,y\n1.5,30,60\n1.75,20,82.5\n2,10,1000\n", [30, 20, 10]),
        ("id,x,y\n007,1.5,60\n7,1.75,82.5\n1.0,2,1000\n", ["007", "7", "1.0"]),
        ("key,x,y\nNA,1.5,60\nnull,1.75,82.5\ntrue,2,1000\n", ["NA", "null", "true"]),
        ("country,2019,2020\na,1.5,60\nb,1.75,82.5\nc,2,1000\n", ["a", "b", "c"]),
        ('"x","y"\n"a",1.5,60\n"b",1.75,82.5\n"c",2,1000\n', ["a", "b", "c"]),
        ("a,1.5,60\nb,1.75,82.5\nc,2,1000\n", ["a", "b", "c"]),
        ("1,5;60\n1,75;82,5\n2;1000\n", [0, 1, 2]),
        ("label,x,y\n1,1.5,60\n1,1.75,82.5\n0,2,1000\n", [0, 1, 2]),
    ],
)
def test_keys_are_found_and_are_not_features(read, text, keys):
    vectors = read(text)
    assert (vectors.keys.tolist(), vectors.matrix.tolist()) == (keys, VALUES)


def test_options_settle_it(read):
    assert read("0,1,2\n5,3,8\n", header=False).matrix.tolist() == [[0, 1, 2], [5, 3, 8]]
    assert read("0,1,2\n5,3,8\n", header=True).matrix.tolist() == [[5, 3, 8]]
    assert read('a,b\n"1,200",3\n', decimal=",").matrix.tolist() == [[1.2, 3]]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").matrix.tolist() == VALUES
    chosen = read(CLEAN, key="Weight", columns="height")
    assert (chosen.keys.tolist(), chosen.metadata.column_names) == (
        ["60", "82.5", "1000"],
        ["name", "team"],
    )


def test_a_null_vector_is_reported_and_keys_stay_with_their_rows(read):
    table = pd.DataFrame({"id": ["a", "b", "c"], "vector": [[1.0, 2], None, [3.0, 4]]})
    for attempt in (
        lambda: ep.read(table),
        lambda: read(table.to_parquet(), "a.parquet"),
        lambda: read(table.to_csv(index=False)),
        lambda: read(table.to_json(orient="records", lines=True), "a.jsonl"),
    ):
        with pytest.warns(UserWarning, match="1 row.* no vector"):
            vectors = attempt()
        assert (vectors.keys.tolist(), vectors["c"].tolist()) == (["a", "c"], [3, 4])
    with pytest.warns(UserWarning, match="no vector"):
        assert ep.read(table[["vector"]]).keys.tolist() == [0, 2]


def test_a_missing_cell_is_nan_and_the_first_row_is_still_data(read):
    np.testing.assert_array_equal(
        read("1.5,NA\n,3\n4,5\n").matrix, [[1.5, np.nan], [np.nan, 3], [4, 5]]
    )


def test_a_workbook_of_several_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        for name, factor in (("One", 1), ("Two", 2)):
            (pd.DataFrame(VALUES, columns=["x", "y"]) * factor).to_excel(
                book, sheet_name=name, index=False
            )
    with pytest.raises(ep.InputError, match="--sheet"):
        ep.read(path)
    assert ep.read(path, sheet="two").matrix.tolist() == (2 * np.array(VALUES)).tolist()


@pytest.mark.parametrize(
    "footer",
    [
        "Total,5.25,1142.5,\n",
        "GRAND TOTAL:,,1142.5,\n",
        ",1.75,380.8,Average\n",
        "Sum,5.25,1142.5,\n\nMean,1.8,381,\n",
    ],
)
def test_rows_that_sum_up_the_others_are_left_out(read, footer):
    with pytest.warns(UserWarning, match="sum up the others"):
        vectors = read(CLEAN + footer)
    assert vectors.keys.tolist() == ["ann", "bob", "cy"]
    assert vectors.matrix.tolist() == VALUES


def test_a_total_does_not_turn_integer_keys_into_text(read):
    with pytest.warns(UserWarning, match="'Total'"):
        assert read("id,a,b\n7,1,2\n8,3,4\nTotal,4,6\n").keys.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("text", "why", "last"),
    [
        (CLEAN + "total,1.6,70,red\n", "is labelled 'total'", [1.6, 70]),
        ("a,b\n1,2\n3,1\n2,2\n5,0\n1,4\n12,9\n", "equals the sum", [12, 9]),
    ],
)
def test_a_row_that_may_be_a_total_stays_with_a_notice(read, text, why, last):
    with pytest.warns(UserWarning, match=why):
        vectors = read(text)
    assert len(vectors) == text.count("\n") - 1
    assert vectors.matrix[-1].tolist() == last


@pytest.mark.parametrize("spell", [str, str.upper])
def test_a_later_table_may_have_its_columns_in_another_order(tmp_path, spell):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 12)), columns=[*"abcdefghijkl"])
    turned = table[table.columns[::-1]].rename(columns=spell)
    ep.pack(table, exact=True).save(tmp_path / "index.epk")
    index = ep.load(tmp_path / "index.epk")
    assert index.search(turned, 1).keys.ravel().tolist() == list(range(300))
    assert np.array_equal(index.decode(index.add(turned)).matrix, table.to_numpy())
    ep.write(index.decode(), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").columns[-12:].tolist() == table.columns.tolist()

    first, second = (
        ep.pack(table, keys=range(300), bytes_per_vector=4, queries=q) for q in (table, turned)
    )
    assert first.quality.recall == second.quality.recall

    ep.align(table, 2 * table.to_numpy(), family="affine").save(tmp_path / "map.epk")
    assert np.allclose(ep.load(tmp_path / "map.epk").transform(turned), 2 * table)


TEXT_COLUMNS = {
    "species": ["setosa", "Iris virginica", "e"],
    "day": ["2024-01-31", "2024-12-01 10:30"],
    "flag": ["True", "False"],
    "note": ["tall, thin", "a;b", "3 of 4", "x|y"],
    "label": [0, 1, 2],
}


@pytest.mark.parametrize("separator", ",;\t|")
def test_any_table_that_pandas_writes(tmp_path, separator):
    rng = np.random.default_rng(ord(separator))
    for _ in range(60):
        count, width = rng.integers(6, 40), rng.choice([2, 3, 4, 13, 60])
        numbers = rng.normal(3, 2, (count, width)).round(rng.choice([1, 2, 8]))
        frame = pd.DataFrame(numbers, columns=[f"size {i} (cm)" for i in range(width)])
        for name in rng.choice(list(TEXT_COLUMNS), rng.integers(4), replace=False):
            place = rng.choice([0, frame.shape[1] // 2, frame.shape[1], frame.shape[1]])
            frame.insert(int(place), name, rng.choice(TEXT_COLUMNS[name], count))
        decimal = "." if separator == "," else rng.choice([".", ","])
        frame.to_csv(path := tmp_path / "a.csv", sep=separator, decimal=decimal, index=False)
        assert np.array_equal(ep.read(path).matrix, numbers), path.read_text()[:400]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (',embedding\n0,"[1.5, 2]"\n1,"[3, 4]"\n', [[1.5, 2], [3, 4]]),
        (",height\n0,1.5\n1,2.5\n", [[1.5], [2.5]]),
        ('ann,"[1.5, 2]"\nbob,"[3, 4]"\n', [[1.5, 2], [3, 4]]),
        ('7,"[1.5, 2]"\n8,"[3, 4]"\n', [[1.5, 2], [3, 4]]),
        ("5,,7\n1,2,3\n4,9,6\n", [[5, np.nan, 7], [1, 2, 3], [4, 9, 6]]),
    ],
)
def test_the_first_row_of_data_is_not_taken_for_a_header(read, text, rows):
    assert np.array_equal(read(text).matrix, rows, equal_nan=True)


def test_one_column_of_decimal_commas_is_not_split_silently(read):
    with pytest.raises(ep.InputError, match="'1,5' could be one number or two"):
        read("price\n1,5\n2,25\n3,75\n")
    for top in ("price\n", ""):
        assert read(top + "1,5\n2\n-3,75\n", decimal=",").matrix.tolist() == [[1.5], [2], [-3.75]]
    assert read("x,y\n1,5\n2,25\n", decimal=",").matrix.tolist() == [[1, 5], [2, 25]]
    assert read("Points\n1,5\n2,25\n", decimal=".").matrix.tolist() == [[1, 5], [2, 25]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200.50", "3", "1,000"], [1200.5, 3, 1000]),
        (["1.200,50", "3", "1.000"], [1200.5, 3, 1000]),
        (["1,200,000", "850", "1,000"], [1_200_000, 850, 1000]),
        (["1 200,5", "12'000", "1\u00a0000"], [1200.5, 12_000, 1000]),
        (["1,20,000.5", "2", "\u22123"], [120_000.5, 2, -3]),
        (["12%", "1.1 %", "0"], [0.12, 0.011, 0]),
        (["$1,200.50", "-$3", "($4.25)"], [1200.5, -3, -4.25]),
        (["10-", "\uff11\uff0e\uff15", "3"], [-10, 1.5, 3]),
        (["1.250", "2.500", "3.125"], [1.25, 2.5, 3.125]),
    ],
)
def test_numbers_that_only_one_reading_fits(read, cells, values):
    found = read("name,x,y\n" + "".join(f'n{n},"{c}",{n}\n' for n, c in enumerate(cells)))
    assert found.matrix[:, 0].tolist() == values


def test_a_doubtful_mark_follows_the_table_or_is_asked_about(read):
    assert read("x;y\n1.200;2,5\n850;3\n").matrix.tolist() == [[1200, 2.5], [850, 3]]
    assert read('x,y\n"1,200",2.5\n850,3\n').matrix.tolist() == [[1200, 2.5], [850, 3]]
    assert read('x,y\n"1,200",2\n850,3\n', decimal=".").matrix.tolist() == [[1200, 2], [850, 3]]
    for text in ("x;y\n1.200;2\n850;3\n", "x;y\n" + "7;3\n" * 1500 + "1,200;2\n"):
        with pytest.raises(ep.InputError, match="--decimal"):
            read(text)
    with pytest.raises(ep.InputError, match=r"line 3.*percent"):
        read("x,y\n12%,1\n15,2\n")


@pytest.mark.parametrize("closing", ['shut"', "plain", '"both"more'])
def test_a_stray_quote_takes_no_rows_with_it(read, closing):
    text = f'id\ttitle\tx\ty\na\t"open\t1\t2\nb\tplain\t3\t4\nc\t{closing}\t5\t6\nd\tlast\t7\t8\n'
    found = read(text, "a.tsv")
    assert found.matrix.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
    assert found.metadata["title"].to_pylist() == ['"open', "plain", closing, "last"]
    with pytest.raises(ep.InputError, match="line 2: a quoted cell"):
        read(text.replace("\t", ","))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_late_fault_is_placed_whatever_the_pieces(read, monkeypatch, encoding):
    rows = [f'{n},"é\r\n{n}",{n}.5\r\n\r\n' for n in range(1200)]
    text = "Títle\r\nid,note,x\r\n" + "".join(rows)
    for size in (700, 2**20):
        monkeypatch.setattr("eigenpack._io.tables.pieces.PIECE_BYTES", size)
        found = read(f'{text}1200,5" disk,1\r\n'.encode(encoding), encoding=encoding)
        assert found.matrix[:, 0].tolist() == [*np.arange(1200) + 0.5, 1]
        for last in ("1200,a,heavy", "1200,a", '1200,"a,1'):
            with pytest.raises(ep.InputError, match="line 3,603"):
                read(f"{text}{last}\r\n".encode(encoding), encoding=encoding)
        with pytest.warns(ep.Notice, match="line 3,603"):
            read(f"{text}1200,a,\r\n".encode(encoding), encoding=encoding)
