"""Generates action plans: the target points of a name's strokes, in one of several kinds of script."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from inkproof.synthetic.alphabet import DIGITS, FLOURISHES, LOWERCASE, UPPERCASE, Glyph, parse_glyph

Plan = Glyph


def generate_plan(rng: Generator) -> Plan:
    scripts: list[Callable[[Generator], Plan]] = [
        generate_cursive_name,
        _generate_scrawl,
        _generate_headline_script,
        _generate_block_script,
        _generate_dotted_script,
        _generate_paraph,
    ]
    return scripts[rng.choice(len(scripts), p=[0.4, 0.18, 0.17, 0.05, 0.05, 0.15])](rng)


def generate_form_entry(rng: Generator) -> Plan:
    """Return the plan of handwriting that is no signature: a date, an amount, capitals or a note."""
    kind = rng.choice(["date", "amount", "capitals", "note"], p=[0.5, 0.2, 0.1, 0.2])
    if kind == "date":
        year = rng.choice([rng.integers(10, 100), rng.integers(1950, 2050)])
        return _lay_out_text(str(rng.choice(list("///-."))).join(map(str, (*rng.integers(1, (32, 13)), year))), rng)
    if kind == "amount":
        return _lay_out_text(f"{int(10 ** rng.uniform(2, 7)):,}{rng.choice(['', '.00', '/-'])}", rng)
    letters = list(UPPERCASE if kind == "capitals" else LOWERCASE)
    word_count = rng.integers(2, 4) if kind == "capitals" else rng.integers(4, 8)
    return _lay_out_text(" ".join("".join(rng.choice(letters, rng.integers(2, 8))) for _ in range(word_count)), rng)


def _lay_out_text(text: str, rng: Generator) -> Plan:
    plan: Plan = []
    left, join_probability, spacing = 0.0, rng.uniform(0, 1), rng.uniform(0.1, 0.6)
    for word in text.split():
        for index, character in enumerate(word):
            glyph = _perturb_glyph((LOWERCASE | UPPERCASE | DIGITS)[character], rng, noise_std=0.07)
            is_joined = character in LOWERCASE and index > 0 and rng.random() < join_probability
            left = _append_glyph(plan, glyph, left + (0 if is_joined else spacing), is_joined)
        left += rng.uniform(1, 2)
    return plan


def _get_right_edge(plan: Plan) -> float:
    return max((float(stroke[:, 0].max()) for stroke in plan), default=0.0)


def _append_glyph(plan: Plan, glyph: Glyph, left: float, is_joined: bool) -> float:
    """Append `glyph` to `plan` at x = `left`, and return its right edge."""
    strokes = [stroke + np.array([left, 0]) for stroke in glyph]
    right = _get_right_edge(strokes)
    if is_joined and plan:
        plan[-1] = np.concatenate([plan[-1][:-1], strokes.pop(0)])
    plan += strokes
    return right


def _perturb_glyph(glyph: Glyph, rng: Generator, size: float = 1, noise_std: float = 0.12) -> Glyph:
    scale = size * rng.lognormal(0, 0.15, 2)
    return [(stroke + rng.normal(0, noise_std, stroke.shape)) * scale for stroke in glyph]


def _generate_capital(rng: Generator) -> Glyph:
    return _perturb_glyph(UPPERCASE[rng.choice(list(UPPERCASE))], rng, rng.uniform(0.8, 1.6), 0.22)


def _add_flourishes(plan: Plan, rng: Generator, probability: float) -> Plan:
    while rng.random() < probability:
        (stroke,) = parse_glyph(FLOURISHES[rng.choice(list(FLOURISHES))])
        stroke = (stroke + rng.normal(0, (0.06, 0.25), stroke.shape)) * (_get_right_edge(plan), 1)
        _append_glyph(plan, [stroke], 0, is_joined=rng.random() < 0.5)
        probability /= 2
    return plan


def generate_cursive_name(rng: Generator, word_count: int | None = None) -> Plan:
    plan: Plan = []
    left, join_probability = 0.0, rng.uniform(0.55, 1.1)
    word_count = word_count or int(rng.choice([1, 2, 3], p=[0.3, 0.55, 0.15]))
    for word in range(word_count):
        left = _append_glyph(plan, _generate_capital(rng), left, is_joined=False)
        is_initial = word < word_count - 1 and rng.random() < 0.5
        diacritics: Plan = [np.array([[left + 0.1, 0.1], [left + 0.2, 0]])] if is_initial else []
        size_decay = rng.uniform(0.88, 1.02)
        for index in range(0 if is_initial else rng.integers(3, 8)):
            letter = rng.choice(list("aeioua" if index % 2 == 0 and rng.random() < 0.8 else LOWERCASE))
            if letter in "it":
                diacritics.append(np.array([[0.3, 1.7], [0.45, 1.8]] if letter == "i" else [[-0.2, 1.3], [1.1, 1.5]]))
                diacritics[-1][:, 0] += left
            left = _append_glyph(
                plan, _perturb_glyph(LOWERCASE[letter], rng, size_decay**index), left, rng.random() < join_probability
            )
        plan += diacritics
        left += rng.uniform(-0.2, 1)
    return _add_flourishes(plan, rng, 0.45)


def _generate_scrawl(rng: Generator) -> Plan:
    plan: Plan = []
    left = _append_glyph(plan, _generate_capital(rng), 0, is_joined=False)
    for _ in range(rng.integers(2, 6)):
        oscillation_count = rng.integers(3, 9)
        x = np.cumsum(rng.normal(0.35, 0.55, oscillation_count))
        height = 0.5 + (-1.0) ** np.arange(oscillation_count) * rng.lognormal(-0.3, 0.7, oscillation_count).clip(0, 2.5)
        glyph = _generate_capital(rng) if rng.random() < 0.25 else [np.stack([x, height], 1)]
        left = _append_glyph(plan, glyph, left - rng.uniform(0, 0.6), rng.random() < 0.75)
    return _add_flourishes(plan, rng, 0.8)


def _generate_curl(rng: Generator, point_count: int) -> Glyph:
    """Return a winding stroke in about a unit square."""
    angle = rng.uniform(0, 6.3) + np.cumsum(rng.choice([-1, 1]) * rng.normal(1.3, 1.1, point_count))
    return [0.5 + rng.uniform(0.2, 0.7, (point_count, 1)) * np.stack([np.cos(angle), np.sin(angle)], 1)]


def _generate_headline_script(rng: Generator) -> Plan:
    """Generate letters that hang from a bar, as in the scripts of South Asia."""
    plan: Plan = []
    left = 0.0
    for _ in range(rng.integers(2, 4)):
        start, is_unbroken = left, rng.random() < 0.3
        for _ in range(rng.integers(2, 6)):
            glyph = _generate_curl(rng, int(rng.integers(4, 8)))
            for probability, outline in (
                (0.6, "1,1.1 1.05,-.1"),
                (0.2, "1,1 .6,1.8 0,1.4"),
                (0.15, ".4,0 .2,-.5 .9,-.6"),
            ):
                glyph += parse_glyph(outline) if rng.random() < probability else []
            glyph += parse_glyph("0,1.1 1.1,1.1") if not is_unbroken and rng.random() < 0.6 else []
            left = _append_glyph(plan, _perturb_glyph(glyph, rng, 1.5, 0.07), left, rng.random() < 0.2)
        plan += [np.array([[start, 1.6], [left, 1.65]])] if is_unbroken else []
        left += rng.uniform(0.6, 1.5)
    return plan


def _generate_block_script(rng: Generator) -> Plan:
    """Generate square characters of short straight strokes, as in the scripts of East Asia."""
    kinds = ["-.5,0 .5,.1", "0,.5 0,-.5", ".2,.4 0,-.1 -.4,-.4", "-.2,.3 .4,-.4", "-.4,.3 .3,.3 .3,-.4 .1,-.3"]
    plan: Plan = []
    for character in range(rng.integers(2, 4)):
        for _ in range(rng.integers(4, 10)):
            stroke = parse_glyph(rng.choice(kinds))[0] * rng.uniform(0.8, 2.6) + rng.uniform(0.4, 2.6, 2)
            plan.append(stroke + np.array([3.6 * character, 0]))
    return plan


def _generate_dotted_script(rng: Generator) -> Plan:
    """Generate low joined words from right to left with dots around them, as in Arabic."""
    shapes = ["0,0 .2,.7 .3,0 .9,0", "0,0 .1,2.4 .2,0 .8,0", "0,.6 .1,-.9 1.2,-.9 1.3,.2", "0,0 .6,.8 0,.9 .3,0 1,0"]
    plan: Plan = []
    dots: Plan = []
    left = 0.0
    for _ in range(rng.integers(6, 12)):
        left = _append_glyph(plan, _perturb_glyph(parse_glyph(rng.choice(shapes)), rng), left, rng.random() < 0.75)
        if rng.random() < 0.35:
            dots.append(np.array([[left - 0.6, 0], [left - 0.4, 0.05]]) + np.array([0, rng.choice([-0.7, 1.5])]))
    return [stroke * (-1, 1) for stroke in _add_flourishes(plan + dots, rng, 0.5)]


def _generate_paraph(rng: Generator) -> Plan:
    """Generate a few sweeping loops and strokes, sometimes around a small word."""
    plan: Plan = []
    for _ in range(rng.integers(1, 4)):
        (loop,) = _generate_curl(rng, int(rng.integers(3, 9)))
        plan.append(loop * rng.uniform((3, 2), (11, 6)) + rng.normal(0, 1, 2))
    left = float(plan[0][:, 0].mean())
    for letter in rng.choice(list(LOWERCASE), rng.integers(0, 4)):
        left = _append_glyph(plan, _perturb_glyph(LOWERCASE[letter], rng, 0.8, 0.25), left, rng.random() < 0.8)
    return _add_flourishes(plan, rng, 0.4)
