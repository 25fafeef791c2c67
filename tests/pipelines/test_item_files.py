import json
import logging

import pytest

from shortlist.jobs import UserError, prepare
from tests.pipelines.logs import read_labels, saved

KITE = [("Red kite", "Toys|Kites")]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"asin": "1", "title": "Red kite", "categories": ["Toys", "Kites"]}),
        json.dumps([{"id": 1, "name": "Red kite", "categories": [["Toys"], ["Kites"]]}]),
        "item_id:token\tmovie_title:token_seq\tgenre:token_seq\n1\tRed kite\tToys Kites\n",
        "item_id,title,categories\n1,Red kite,\"['Toys', 'Kites']\"\n",
        "product_id,category_id,category_code,name\n1,9001,Toys|Kites,Red kite\n",
        "item_id,category,department,title\n1,17,Toys|Kites,Red kite\n",
        "item_id,title,category\n1,,\n1,Red kite,Toys|Kites\n1,Blue kite,Toys\n",
        json.dumps(
            {
                "id": 1,
                "title": {"en": "Red kite"},
                "genres": [{"id": 5, "name": "Toys"}, {"id": 6, "name": "Kites"}],
            }
        ),
        "id,title,genres\n1,Red kite,['Toys' 'Kites']\n",
        "id,title,genres\n1,Red kite,\"[{'id': 5, 'name': 'Toys'}, {'id': 6, 'name': 'Kites'}]\"\n",
        'id,title,genres\n1,NULL,\\N\n1,Red kite,"{Toys,Kites}"\n',
        "Handle,Title,Product Category,Variant SKU\nkite,Red kite,Toys|Kites,1\n",
        "ID,SKU,Name,Categories\n1,KITE-R,Red kite,Toys|Kites\n",
        "item_id,title,category\n1.0,Red kite,Toys|Kites\n",
        "item_id,title,category\n001,Red\N{NO-BREAK SPACE}kite,Toys|Kites\n",
    ],
)
def test_labels_are_found_in_the_forms_that_catalogues_have(tmp_path, content):
    assert read_labels(saved(tmp_path / "items", content), ["1"]) == KITE


def test_a_title_keeps_quotes_that_are_part_of_it(tmp_path):
    titles = ['"Lucky" Joe Band', '"Half a tale', "Gamma", 'Disc 12"']
    items = saved(
        tmp_path / "items.tsv",
        "item_id\ttitle\n" + "".join(f"{at}\t{title}\n" for at, title in enumerate(titles)),
    )
    assert [title for title, _ in read_labels(items, list("0123"))] == titles


def test_the_ids_are_those_named_as_in_the_log_though_row_numbers_match_too(tmp_path):
    items = saved(tmp_path / "items.csv", "product_id,sku,title\n1,2,Kite\n2,1,Lamp\n")
    assert read_labels(items, ["1"], log_column="SKU") == [("Lamp", None)]


def test_a_few_row_numbers_that_match_by_chance_do_not_replace_the_ids(tmp_path):
    items = saved(tmp_path / "items.csv", "row,item_id,title\n1,3,Kite\n2,90,Lamp\n")
    assert [title for title, _ in read_labels(items, list("12345"))] == [None, None, "Kite", None, None]


def test_quotes_escaped_with_a_backslash_are_read_as_spark_wrote_them(tmp_path):
    items = saved(tmp_path / "items.csv", 'id,title\n1,"A \\"red\\", big kite"\n2,"Disc 12\\""\n3,Mug\n')
    assert [title for title, _ in read_labels(items, list("123"))] == ['A "red", big kite', 'Disc 12"', "Mug"]


def test_an_id_takes_no_label_from_another_that_the_log_keeps_distinct(tmp_path):
    items = saved(tmp_path / "items.csv", "item_id,title\n7,Seven\n")
    assert read_labels(items, ["7.0", "7", "007"]) == [(None, None), ("Seven", None), (None, None)]


def test_the_refusal_names_the_options_that_pick_the_labels(tmp_path):
    items = saved(tmp_path / "items.csv", "Nummer;Artikel;Gruppe\n1;Red kite;Toys\n")
    with pytest.raises(UserError, match=r"Artikel, Gruppe.* --title-col or --category-col"):
        read_labels(items, ["1"])
    saved(items, items.read_text().replace(";", "^"))
    assert read_labels(items, ["1"], separator="^", title_col="artikel", category_col="Gruppe") == [
        ("Red kite", "Toys")
    ]


def test_prepare_ends_with_an_account_of_what_it_understood(tmp_path, caplog):
    rows = "".join(f"u,i{k},2024-03-0{k},{k - 2}\n" for k in range(1, 10))
    log = saved(tmp_path / "log.csv", f"customer,sku,sold,qty\n{rows}")
    items = saved(tmp_path / "items.csv", "sku,name\ni2,Tea\n")
    with caplog.at_level(logging.INFO, "shortlist"):
        manifest = prepare(log, tmp_path / "dataset", items=items, split="none")
    assert (manifest.rows, manifest.kept, manifest.dropped) == (9, 8, {"return": 1})
    for part in (
        "user = customer, item = sku, time = sold",
        "2024-03-02T00:00:00Z to 2024-03-09T00:00:00Z",
        "1 for a return",
        "1 of 8 items (12%)",
        "title = name",
    ):
        assert part in caplog.text
