"""A client of ODP over OData that keeps a table, as a loader would."""

import re
from decimal import Decimal

TRACK = {"Prefer": "odata.track-changes"}


class Odp:
    def __init__(self, gateway, source="orders", system=""):
        self.gateway = gateway
        self.root = f"/sap/opu/odata/sap/{source}_SRV{system and ';o=' + system}/"
        self.name = f"EntityOf{source}"
        self.set = self.root + self.name

    def get(self, path, headers=None, **options):
        """The keywords are query options without their dollar signs, and `status`."""
        status = options.pop("status", 200)
        return self.gateway.fetch("GET", path, None, headers, status,
                                  **{f"${name}": value for name, value in options.items()})

    def pages(self, path, headers=None, **options):
        pages = [self.get(path, headers, **options).json["d"]]
        while "__next" in pages[-1]:
            pages.append(self.get(pages[-1]["__next"]).json["d"])
        return pages

    def read(self, path, headers=None, **options):
        """Returns the rows of all pages, and the delta link if there is one."""
        pages = self.pages(path, headers, **options)
        return [row for page in pages for row in page["results"]], pages[-1].get("__delta")

    def init(self, **options):
        return self.read(self.set, TRACK, **options)

    def tokens(self):
        return self.get(f"{self.root}DeltaLinksOf{self.name}").json["d"]["results"]

    def call(self, function):
        [flag] = self.get(self.root + function + self.name).json["d"][function + self.name].values()
        return flag

    def refusal(self, path, status, headers=None, **options):
        return self.get(path, headers, status=status, **options).json["error"]["message"]["value"]


def token_in(link):
    return re.search(r"!deltatoken='(D\d{14}_\d{9})'$", link)[1]


def images(rows):
    return [(int(row["ID"]), row["ODQ_CHANGEMODE"], int(row["ODQ_ENTITYCNTR"]),
             row["AMOUNT"] and Decimal(row["AMOUNT"])) for row in rows]


def ids(rows):
    return [int(row["ID"]) for row in rows]
