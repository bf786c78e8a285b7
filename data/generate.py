"""Write train.txt and test.txt: invented bibliographic references, labelled as they are built."""

import random
import re
import sys
from collections.abc import Callable
from pathlib import Path

SEED = 1
SIZES = {"train.txt": 400, "test.txt": 100}

# Each entry is one kind of work in one citation style.
STYLES = [
    "{author} ({year}). {title}. {journal}, {volume}({issue}), {pages}.",
    "{author} ({year}) {title}. {journal} {volume}:{pages}",
    "{author}. {title}. {journal}. {year};{volume}({issue}):{pages}.",
    '{author}, "{title}," {journal}, vol. {volume}, no. {issue}, pp. {pages}, {year}.',
    "{author}. {year}. “{title}.” {journal} {volume} ({issue}): {pages}.",
    "{author}, {title}, {journal} {volume} ({year}) {pages}.",
    "{author}, {journal} {volume}, {pages} ({year}).",
    "{author}: {title}. {journal} {volume}, {pages} ({year}). doi:{doi}",
    "{author} {year} {title} {journal} {volume} {pages}",
    "{author} ({year}). {title}. {place}: {publisher}.",
    "{author}. {title}. {publisher}, {place}, {year}.",
    "{author}, {title} ({place}: {publisher}, {year}), {pages}.",
    "{author}, {title}, {place}, {publisher}, {year}.",
    "{editor} (Eds.). ({year}). {title}. {publisher}.",
    "{author} ({year}). {title}. In {editor} (Eds.), {booktitle} (pp. {pages}). {publisher}.",
    "{author}. “{title}.” In {booktitle}, edited by {editor}, {pages}. {place}, {year}.",
    "{author}: {title}. In: {editor} (eds) {booktitle}, pp. {pages}. {publisher} ({year})",
    "{author}. {year}. {title}. In {booktitle}, pages {pages}, {place}.",
    "{author}, {title}, {booktitle}, {place}, {year}, pp. {pages}.",
    "{author} ({year}). {title}. PhD thesis, {institution}, {place}.",
    "{author}. {title}. Technical report, {institution}, {year}.",
]

WORDS = {
    "given": """Ada Aiko Amara Anders Björn Camille Chidi Dmitri Élodie Farid Grace Hana Henry
        Inés Ivan Jiří José Kwame Lars Leila Łukasz Marta Mei Miguel Nadia Noor Olga Ömer Paul
        Priya Rafael Ruth Sanjay Siobhán Søren Tomás Uma Victor Wei Yusuf Zoë""",
    "family": """Abara Álvarez Banerjee Brook Castellanos Chen Çelik Dang Dvořák Eriksen Field
        Fontaine García Haddad Hill Ivanova Jääskeläinen Kim Kowalczyk Li Lindqvist Marsh Müller
        Nakamura Nguyễn Novák O'Dell Okafor Østergaard Park Popescu Quispe Rossi Şahin Stone Szabó
        Tanaka Umarov van_der_Meer Wang Wiśniewski Wood Yamada Young Zhang de_la_Peña""",
    "stem": """Al Ash Bar Bel Bran Cal Cor Dal Dun El Far Fen Gar Grün Hal Hol Jan Kar Kov Lan
        Lind Mar Mor Nor Ol Pet Ran Ros Sal Šim Tor Val Wes Win Zel""",
    "family_end": "berg by dahl enko escu ez ford ini ley mann ová sen ski son ton wick",
    "town_end": "bridge burg by field ford haven mouth stad ton wick",
    "city": """Amsterdam Berlin Boston Buenos_Aires Cambridge Cape_Town Chicago Delhi Kraków Kyoto
        Lagos Lisbon London Montréal New_York Oslo Oxford Paris São_Paulo Seoul Sydney Zürich""",
    "country": "Brazil Canada France Germany India Japan Norway Poland UK USA",
    "adjective": """acoustic adaptive alpine ancient applied Bayesian clinical coastal cognitive
        comparative computational digital early economic environmental experimental genetic
        industrial linear marine medieval microbial molecular neural nonlinear optical political
        regional robust rural seasonal social sparse spatial statistical thermal tropical urban""",
    "noun": """adaptation analysis change classification control decay design diffusion diversity
        dynamics erosion estimation evolution growth identity inference learning measurement
        memory migration modelling noise planning policy recovery reform regulation resilience
        sampling selection stability structure theory trade transport uncertainty variation""",
    "things": """alloys aquifers archives bees children cities coral_reefs dialects enzymes
        fisheries forests galaxies glaciers graphs hospitals households lakes languages
        manuscripts markets networks patients polymers proteins railways robots schools seabirds
        sediments sensors soils songs thin_films turbines villages wetlands""",
    "subject": """Acoustics Anthropology Biology Botany Chemistry Computing Ecology Economics
        Education Engineering Geography Geology History Linguistics Mathematics Medicine
        Neuroscience Nutrition Optics Physics Psychology Robotics Sociology Statistics""",
    "root": "bio chrono cryo electro geo hydro micro morpho neuro palaeo photo socio thermo",
    "root_end": "genesis graphy lysis metry morphism phily scopy stasis taxis tropism",
    "serial": "Annals Archives Bulletin Journal Review",
    "letters": "Letters Quarterly Reports Research Review Studies",
    "meeting": "Colloquium Conference Congress Symposium Workshop",
    "house": "Academic Books Editions House Press Publishing Verlag",
}

# Values of fields, and their parts. <name> is drawn from WORDS or from here.
PHRASES = {
    "surname": ["<family>", "<stem><family_end>"] * 8 + ["<family>-<stem><family_end>"],
    "town": ["<city>", "<city>", "<stem><town_end>"],
    "topic": ["<noun>", "<adjective> <noun>", "<adjective> <things>", "<root><root_end>"],
    "title": [
        "<topic> and <topic> in <adjective> <things>",
        "<topic> of <things>: a <adjective> approach",
        "on the <noun> of <adjective> <things>",
        "<topic>, <topic> and <topic>",
        "does <topic> explain <topic>? Evidence from <town>",
        "<topic> in <town>, <year>",
        "a note on <surname>'s <noun> of <things>",
        "<topic> for <things>. Part <issue>: <topic>",
        "<adjective> <subject>",
        "effects of <topic> on <volume> <things> in <country>",
        "towards <topic> without <topic>",
        "<surname> and the <noun> of <things>",
    ],
    "journal": [
        "<serial> of <adjective> <subject>",
        "<town> <serial> of <subject>",
        "<adjective> <subject> <letters>",
        "<subject> and <noun>",
        "<topic>",
        "<root><root_end> <letters>",
    ],
    "booktitle": [
        "Proceedings of the <issue>th <meeting> on <topic>",
        "Proc. <town> <meeting> on <adjective> <subject>",
        "Handbook of <adjective> <subject>",
        "<topic> and <topic>",
    ],
    "publisher": [
        "<surname> <house>",
        "<town> University Press",
        "<surname> & <surname>",
        "<surname>",
    ],
    "institution": ["University of <town>", "<town> Institute of <subject>"],
    "place": ["<town>", "<town>", "<town>, <country>"],
    "doi": ["10.5555/<year>.<volume><issue>"],  # the prefix set aside for examples
}
NUMBERS = {"year": (1952, 2024), "volume": (1, 140), "issue": (4, 12)}
SMALL_WORDS = {"a", "and", "for", "from", "in", "of", "on", "the", "without"}
NAME_FORMS = ["{s}, {i}.", "{s}, {i}. {m}.", "{i}. {s}", "{g} {s}", "{g} {m}. {s}", "{s} {i}{m}"]
TOKEN = re.compile(r"10\.\d+/\S+|\w+(?:['-][^\W\d]+)*|\S")


def draw(rng: random.Random, name: str) -> str:
    """A random word, number or phrase of the named kind."""
    if name in NUMBERS:
        return str(rng.randint(*NUMBERS[name]))
    if name in WORDS:
        return rng.choice(WORDS[name].split()).replace("_", " ")
    return re.sub(r"<(\w+)>", lambda slot: draw(rng, slot[1]), rng.choice(PHRASES[name]))


def capitalise(text: str, *, every_word: bool) -> str:
    return " ".join(
        word[0].upper() + word[1:] if at == 0 or (every_word and word not in SMALL_WORDS) else word
        for at, word in enumerate(text.split())
    )


def people(rng: random.Random, _: str) -> str:
    form = rng.choice(NAME_FORMS)
    names = []
    for _count in range(rng.choice([1, 1, 2, 2, 3, 4])):
        given, middle = draw(rng, "given"), draw(rng, "given")
        names.append(form.format(s=draw(rng, "surname"), g=given, i=given[0], m=middle[0]))
    if len(names) == 1:
        return names[0] + (" et al." if rng.random() < 0.15 else "")
    return ", ".join(names[:-1]) + rng.choice([" and ", ", & ", ", "]) + names[-1]


def pages(rng: random.Random, _: str) -> str:
    first = rng.randint(1, rng.choice([90, 600, 2200]))
    if rng.random() < 0.1:
        return str(first)
    return f"{first}{rng.choice(['-', chr(0x2013)])}{first + rng.randint(2, 40)}"


def title(rng: random.Random, field: str) -> str:
    return capitalise(draw(rng, field), every_word=field != "title" or rng.random() < 0.35)


def journal(rng: random.Random, field: str) -> str:
    name = title(rng, field)
    if rng.random() < 0.7:
        return name
    words = [word for word in name.split() if word not in SMALL_WORDS]
    return " ".join(word[:4] + "." if len(word) > 5 else word for word in words)


FIELDS: dict[str, Callable[[random.Random, str], str]] = {
    "author": people,
    "editor": people,
    "pages": pages,
    "title": title,
    "booktitle": title,
    "journal": journal,
}


def reference(rng: random.Random) -> str:
    """One reference, as lines of token and label."""
    rows: list[tuple[str, str]] = []
    for at, part in enumerate(re.split(r"[{}]", rng.choice(STYLES))):
        if at % 2:
            tokens = TOKEN.findall(FIELDS.get(part, draw)(rng, part))
            rows += [(token, f"{'I' if i else 'B'}-{part}") for i, token in enumerate(tokens)]
            continue
        for token in TOKEN.findall(part):
            # Nobody writes two full stops after an initial, and people drop separators.
            doubled = token == "." and rows[-1][0] == "."
            if not doubled and not (token in ".," and rng.random() < 0.04):
                rows.append((token, "O"))
    return "".join(f"{token}\t{label}\n" for token, label in rows)


def main(folder: Path) -> None:
    rng = random.Random(SEED)
    for name, size in SIZES.items():
        (folder / name).write_bytes("".join(reference(rng) + "\n" for _ in range(size)).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
