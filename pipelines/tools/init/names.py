"""The words that CRM, shop and voter-file exports use for their files, columns and values."""

import re
from collections.abc import Iterable

from liftline.pipelines.core.personal import words


class Words:
    """Patterns that match whole words of a name, in the singular or plural. `_` is an optional space."""

    def __init__(self, *patterns: str):
        either = "|".join(" ".join(patterns).split()).replace("_", " ?")
        self.pattern = re.compile(rf"\b({either})(?:e?s)?\b")

    def find(self, name: str) -> str | None:
        found = self.pattern.search(" ".join(words(name)))
        return found[1] if found else None

    def __contains__(self, name: str) -> bool:
        return bool(self.find(name))

    def is_all_of(self, name: str) -> bool:
        return bool(self.pattern.fullmatch(" ".join(words(name))))

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self]


_PEOPLE = "user customer cust client person people member subscriber contact voter donor account lead profile patient"
PERSON = Words(_PEOPLE, "shopper visitor recipient buyer supporter van")
ID = Words("id uid uuid guid (?:user|cust|customer|member|voter|van|contact|hh)id key$ ref$ number$ no$ nr$")
HOUSEHOLD = Words("household hh hhid family address")
CONTACT = Words(
    r"e_mail(?:_addr|_address)?(?:_\d)?$ (?:phone|mobile|cell|tel|telephone|fax)(?:_number|_no)?(?:_\d)?$",
    "ssn passport iban",
)

ARM = Words("arm treatment treated treat variant variation condition (?:test|experiment|exp|ab|control)_(?:group|cell)")
MESSAGE = Words("message offer creative assignment assigned exposed mailed contacted holdout control experiment ab")
GROUP = Words("group segment cell bucket test campaign promo promotion coupon version template sent mailer")
CONTROL = Words("control ctrl ctl hold_out held_out holdback untreated placebo baseline kontrolle? kontrollgruppe")
NOTHING = Words("^none$ ^nothing$ ^no_(?:e_mail|mail|sms|offer|message|contact|call|coupon|treatment|promo)", "^not\\b")
WAVE = Words("wave batch round flight")
COUNT = Words("sum total count num n max min avg played reached completed waves batches rounds flights")
EXPERIMENT = Words("experiment exp ab_test test")
CAMPAIGN = Words("(?:experiment|exp|ab_test|test|campaign|flow|journey|canvas|automation)(?:_(?:id|name|key))?")
SENT = Words("send sent delivered delivery received assigned assignment exposure exposed enrolled experiment_viewed")
DELIVERED = Words("delivered delivery received")
REACTION = Words("open opened click clicked bounce bounced unsubscribe unsubscribed complaint spam")
STRATUM = Words("stratum strata")
PROBABILITY = Words("probability prob propensity ^p$ chance")
SEND_TIME = Words("sent send mailed exposed exposure assigned assignment contacted delivered drop")
TIME = Words("time timestamp ts date datetime at$ on$ day$ when")
UNRELATED_TIME = Words("birth dob updated modified exported synced loaded expires expiry signup joined registered")

_GOALS = "purchase order transaction sale donation gift booking conversion payment renewal subscription signup"
GOAL = Words(_GOALS, "purchased ordered bought converted donated booked renewed subscribed paid voted turnout")
OUTCOME = Words("outcome ^y$ ^label$ response responded success")
ENGAGEMENT = Words("visit visited click clicked opened redeemed redemption moved persuaded retained")
LOSS = Words("churn churned cancelled canceled unsubscribed lapsed")
AMOUNT = Words("amount value revenue spend spent total price sales")
EARLIER = Words(
    r"last prior previous prev past pre before history historic lifetime ever since first avg (?:19|20)\d\d"
)
VALID_FROM = Words("(?:valid|effective)_(?:from|since|start|date|at) as_of snapshot")
CHANGED = Words("updated modified changed")
VALID_TO = Words("(?:valid|effective)_(?:to|until|end) is_current is_latest")
HISTORY_FILE = Words("history snapshot changes scd")
TOTAL = Words("total")
UNIT_PRICE = Words("price line lineitem item unit")
QUANTITY = Words("quantity qty")
ORDER_NAME = Words("name order invoice receipt")
REFUND = Words("refund refunded returned")
CANCELLED = Words("cancelled canceled voided")
STATUS = Words("status state")
VOID = Words("refunded returned cancelled canceled void voided failed declined expired chargeback")
ROUND = re.compile(r"\d+|pre|post|before|after", re.IGNORECASE)

EVENT_NAME = Words(_GOALS, "refund return click open visit view login session cancellation complaint")
EVENT_TYPE = Words("event action activity")
KIND = Words("type kind name")
ELECTION = Words("election vote voting ballot")
ELECTION_YEAR = Words(r"^(?:g|p|gen|pri|general|primary|municipal|election|voted?)_(?:19|20)\d\d$")
VOTED = Words("voted turnout")
SURVEY = Words("survey poll canvass question answer")
QUESTION = Words("question")
ANSWER = Words("answer response support result rating score")
NO_ANSWER = Words("refused declined not_home no_answer skipped")

PEOPLE_FILE = Words(_PEOPLE, "audience crm")
SENDS_FILE = Words("send sent exposure assignment mailing delivery deliveries experiment recipient")
OPT_OUT_FILE = Words("opt_out opted_out unsub unsubscribe unsubscribed suppress suppressed suppression dnc do_not")
PART = Words(r"\d+ part week w day data export jan feb mar apr may jun jul aug sep oct nov dec")
SCORE = Words("uplift")

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
_DATE = re.compile(
    rf"(?i)(?<![^\W_])(?:20\d\d(?:[-_/.]?\d\d){{0,2}}|{_MONTH}|(?:week|wk|w)[ _-]?\d\d?|q[1-4])(?![^\W_]|%)"
)


def without_dates(label: str) -> str:
    """`Sept 10% off` and `10% off (week 41)` are both `10% off`."""
    return " ".join(re.sub(r"\(\s*\)|\[\s*\]", "", _DATE.sub("", label)).split()).strip("-_|:,/ ")
