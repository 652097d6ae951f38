"""What the page may ask for. Each method takes a request's JSON as keywords, and gives JSON."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.api.judging import certify
from sslspark.api.reviewing import audit
from sslspark.api.session import Session
from sslspark.errors import InputError
from sslspark.review import pictures, report
from sslspark.review.cards import GIVEN, SAMPLE_ROWS, Card, Cards, as_answers, id_texts
from sslspark.review.pictures import Picture
from sslspark.review.sheet import MARK
from sslspark.settings import MAX_SHEET_ROWS, SHEET_ROWS

WHOLE, LISTED, MAPPED = 100_000, 400, 120  # characters of a row's text
LEAST_SUSPICION = 0.02  # that is worth a look
SAMPLE_SEED = 0  # a random sheet's own order, so that a reload offers the same test row again

Json = dict[str, Any]


class Actions:
    def __init__(self, session: Session, folder: Path | None) -> None:
        self.session, self._folder = session, folder
        self._second_looks: dict[str, bool] = {}  # by id: whether that row has had its own
        sample = session.rows(session.search()[:SAMPLE_ROWS])
        self._cards = Cards.for_rows(sample, session.text_cols, bool(folder))
        if folder and not self._cards.picture:
            raise InputError(
                "--pictures needs a column of paths, such as cats/1.jpg, but the rows have none."
            )

    def start(self) -> Json:
        session = self.session
        about = {"name": session.folder.name, "task": session.task, "layout": self._cards._asdict()}
        return about | self.state()

    def state(self) -> Json:
        return {"state": {"revision": self.session.revision} | self.session.counts()}

    def progress(self) -> Json:
        return self.state() | {"progress": self.session.progress()}

    # Labelling

    def ask(self, test: bool = False) -> Json:
        """The next row. One that was drawn at random comes with nothing that could sway."""
        state = self.state()
        sheet = self.session.suggest(1, random=test, seed=SAMPLE_SEED if test else None)
        if not len(sheet):
            return state | {"row": None}
        (card,) = self._shown(sheet.rows[0], WHOLE)
        return state | {"row": _blind(card) | {"is_random": True} if sheet.drawn else card}

    def answer(
        self,
        ids: list[str],
        answer: str | float | list[str],
        seen: int,
        test: bool = False,
        is_meant: bool = False,
        then_ask: bool = False,
    ) -> Json:
        new = (answer if isinstance(answer, list) else [answer]) if is_meant else []
        self.session.label(dict.fromkeys(ids, answer), new_class=new, test=test, seen=seen)
        self._second_looks |= dict.fromkeys(self._second_looks.keys() & ids, True)
        taken = next((card.get(GIVEN) for card in self._shown(ids[:1], MAPPED)), None)
        return (self.ask(test) if then_ask else self.state()) | {"taken": taken}

    def undo(self, seen: int) -> Json:
        ids = id_texts(pa.array(self.session.undo(seen=seen)))
        return self.state() | {"ids": ids}

    # Exploring

    def search(self, query: Json) -> Json:
        """`open` has the ids of those that have no answer."""
        state, found = self.state(), self.session.search(**query)
        listed = found[:MAX_SHEET_ROWS]
        free = self.session.search(among=listed, status="unanswered")
        return state | {"total": len(found), "ids": id_texts(listed), "open": id_texts(free)}

    def rows(self, ids: list[str]) -> Json:
        return {"rows": self._shown(ids, LISTED)}

    def row(self, id: str) -> Json:
        return self.state() | {"row": self._shown([id], WHOLE)[0]}

    def reasons(self, id: str) -> Json:
        found = self.session.reasons(id)
        return {"rows": self._shown(found["id"], LISTED, share=found["share"].to_pylist())}

    def map(self) -> Json:
        found = self.session.map()
        places = {name: found[name].to_pylist() for name in "xy"}
        return {"rows": self._shown(found["id"], MAPPED, **places)}

    def picture(self, id: str) -> Picture | None:
        name = self._cards.picture
        return (
            pictures.read(self.session.rows([id])[name][0].as_py(), self._folder) if name else None
        )

    # Mending and finishing, which save the run first

    def suspects(self) -> Json:
        state, sheet = self.state(), audit(self.session.save(), SHEET_ROWS)
        found = sheet.rows[sheet.blind :].filter(pc.field("suspicion") >= LEAST_SUSPICION)
        suggested = as_answers(found["suggested"], pa.types.is_floating(found["suggested"].type))
        suspicion = pc.round(found["suspicion"], 2).to_pylist()
        rows = self._shown(found[0], LISTED, suggested=suggested, suspicion=suspicion)
        return state | {"rows": rows}

    def second_look(self) -> Json:
        """Test rows that the run misses, among as many that it does not. None gets a third look."""
        state, sheet = self.state(), audit(self.session.save(), MAX_SHEET_ROWS)
        cards = self._shown(sheet.rows[0][: sheet.blind], WHOLE)
        cards = [card for card in cards if card.get(MARK) == "test"]
        cards = [card for card in cards if not self._second_looks.setdefault(card["id"], False)]
        return state | {"rows": [_blind(card, keep=()) | {"is_random": True} for card in cards]}

    def confusions(self) -> Json:
        return {"pairs": report.confused(self.session.save().facts)}

    def rename(self, old: str, new: str, is_meant: bool = False) -> Json:
        self.session.rename({old: new}, new_class=[new] if is_meant else [])
        return self.state()

    def certify(self, accuracy: float) -> Json:
        return {"promise": certify(self.session.save(), accuracy=accuracy)}

    def _shown(self, ids: Any, characters: int, **more: list[Any]) -> list[Card]:
        def address(id: str, cell: pa.Scalar) -> str | None:
            return f"/picture?{urlencode({'id': id})}" if cell.is_valid else None

        rows = self.session.rows(ids)
        left_out = {"scores": characters != WHOLE, "confidence": not self.session.is_calibrated}
        rows = rows.select([name for name in rows.column_names if not left_out.get(name)])
        cards = self._cards.of(rows, characters, address)
        cards = [_blind(card) if card.get(MARK) == "test" else card for card in cards]
        return [card | {name: more[name][i] for name in more} for i, card in enumerate(cards)]


def _blind(card: Card, keep: tuple[str, ...] = (GIVEN, MARK)) -> Card:
    """With nothing of its prediction, which must not sway a random row's or a test row's answer."""
    return {name: card[name] for name in ("id", "cells", "picture", *keep) if name in card}


ACTIONS = (
    *("start", "state", "progress", "ask", "answer", "undo"),
    *("search", "rows", "row", "reasons", "map"),
    *("suspects", "second_look", "confusions", "rename", "certify"),
)
