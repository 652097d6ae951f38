import numpy as np
import pytest

from sslspark.annotations.slips import near_pairs

SLIPS = """car_linking card_linking, country-support country_support, cardLinking card_linking,
    postive positive, negitive negative, spma spam, cats cat, hapy happy, cafe café, Refund. refund,
    ard_linking card_linking, card_nt_working card_not_working, class1 class_1"""
CLASSES = """time timer, A B, type_a type_b, typeA typeB, class_1 class_2, class_1 class_11,
    stage_ii stage_iii, Iran Iraq, normal formal, symptomatic asymptomatic, T-shirt shirt,
    B-PER I-PER, A+ A-, C C++, 1-2 12, -1 1, lang_en lang_es, 账户无法正常登录 账户无法正常注册,
    请问如何申请退款呢 请问如何申请退货呢, male female, cat car"""


def pairs(text):
    return [tuple(pair.split()) for pair in text.split(",")]


@pytest.mark.parametrize(("typed", "meant"), pairs(SLIPS))
def test_slips(typed, meant):
    assert list(near_pairs([typed], [meant, typed, "other"])) == [(typed, meant)]


@pytest.mark.parametrize("pair", pairs(CLASSES))
def test_alike_names_of_real_classes(pair):
    assert not list(near_pairs(pair, pair))


def test_any_keystroke_inside_a_long_word_is_found():
    random, meant = np.random.default_rng(0), "exchange_charges"
    for place in random.choice([1, 2, 3, 4, 5, 6, 10, 11, 12, 13, 14], 50):
        head, letter, tail = meant[:place], meant[place], meant[place + 1 :]
        for typed in (tail, "z" + tail, "z" + letter + tail, tail[0] + letter + tail[1:]):
            assert list(near_pairs([head + typed], [meant])) == [(head + typed, meant)]
