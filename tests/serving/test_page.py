from selenium.webdriver.common.by import By

from tests.browser import chromium, texts
from tests.helpers import MARKUP
from tests.serving.servers import eventually, service


def test_a_searched_item_joins_the_history_and_candidates_come_by_interest(client):
    with chromium() as browser:
        browser.get(str(client.base_url))
        eventually(lambda: texts(browser, "h3") == ["By counting: popular"])
        browser.find_element(By.ID, "search").send_keys("eco tent")
        wanted = client.get("/v1/items?q=eco+tent&n=8").json()["items"]
        eventually(
            lambda: (
                [text.split("\n")[0] for text in texts(browser, "#matches li")]
                == [i["title"] for i in wanted]
            )
        )
        browser.execute_script("document.querySelector('#matches button').click()")
        eventually(lambda: texts(browser, "h3")[0].startswith("Interest"))

        expected = client.ask(history=[wanted[0]["id"]], n=30, explain=True)["items"]
        assert set(texts(browser, "#candidates p")) == {f"From {wanted[0]['title']}"}
        shown = [text.split("\n")[0] for text in texts(browser, "#candidates li")]
        assert sorted(shown) == sorted(item["title"] for item in expected)
        assert set(texts(browser, "h3")) == {f"Interest {item['interest']}" for item in expected}
        browser.find_element(By.CSS_SELECTOR, "#history button").click()
        eventually(lambda: texts(browser, "h3") == ["By counting: popular"])
        loaded = browser.execute_script(
            "return performance.getEntriesByType('resource').map(entry => entry.name)"
        )
        assert all(url.startswith(str(client.base_url)) for url in loaded)


def test_the_page_asks_for_the_token_and_a_title_that_holds_html_stays_text(counting_releases):
    with service(counting_releases, SHORTLIST_TOKEN="x" * 16) as client, chromium() as browser:
        browser.get(str(client.base_url))
        eventually(browser.find_element(By.ID, "token").is_displayed)
        browser.find_element(By.ID, "token").send_keys("x" * 16, "\t")
        eventually(lambda: texts(browser, "#matches li"))
        browser.find_element(By.CSS_SELECTOR, "#matches button").click()
        for part in ("#matches", "#history"):
            assert texts(browser, f"{part} li")[0].startswith(MARKUP)
        assert not browser.find_elements(By.CSS_SELECTOR, "img, b")
        assert browser.title == "Shortlist"
