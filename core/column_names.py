"""The names that columns usually have, in logs, item files and lists of ids."""

import re

# In order of preference, as `plain` spells them.
USUAL_NAMES = {
    "user": "userid user uid customerid customer visitorid reviewerid memberid clientid accountid",
    "item": "itemid item iid productid product movieid movie sku stockcode asin articleid trackid songid "
    "bookid videoid contentid",
    "time": "timestamp eventtimestamp eventtime datetime unixtime unixreviewtime ts time eventdate date "
    "createdat occurredat invoicedate orderdate purchasedate transactiondate",
    "title": "title itemtitle producttitle movietitle booktitle name itemname productname prodname "
    "description",
    "category": "category categories genre genres categoryname categorycode productcategory maincategory "
    "productcategoryname producttype producttypename categoryid department class",
}


def plain(name: str) -> str:
    """The name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()
