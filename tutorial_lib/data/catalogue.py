"""Every corpus that the course can fetch. data/README.md gives their credits and licences."""

from dataclasses import dataclass

# NLTK's packages, with their unpacked sizes in bytes. A smaller copy has been cut short.
NLTK_CORPORA = {
    "brown": 10_117_565,
    "comtrans": 35_387_522,
    "conll2002": 7_785_638,
    "europarl_raw": 41_396_100,
    "gutenberg": 11_802_669,
    "movie_reviews": 7_790_571,
    "reuters": 9_073_648,
    "rte": 1_279_930,
    "semcor": 37_425_596,
    "sentence_polarity": 1_241_127,
    "wordnet": 36_353_991,
}


@dataclass(frozen=True)
class Extra:
    """An optional data set that is downloaded file by file."""

    base_url: str
    folder: str  # where its files lie inside COURSE_DATA_DIR
    sha256: dict[str, str]


_GITHUB = "https://raw.githubusercontent.com"
EXTRAS = {
    "xquad": Extra(
        f"{_GITHUB}/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/",
        ".",
        {"xquad.en.json": "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29"},
    ),
    "squad-questions": Extra(
        f"{_GITHUB}/xinyadu/nqg/8211129a3e97d29f3e4563e35f65e4a892f70ef0/data/processed/",
        "squad-questions",
        {
            "src-dev.txt": "d540a569619c0bd68b46f9eb3d59351206bcdd1d15eeed8dc5a4fd4815a0d872",
            "src-test.txt": "5714e36b9f3ef884f4e109e876f4e507d61f58a1241b4fb0403866dfdeef315d",
            "tgt-dev.txt": "68e293bd31cd223ac95ed3090726c8b83041f99984961bbc4164250dac304782",
            "tgt-test.txt": "e75710df557c2432925c8f2ca17e9b490235ce3c647c857fceaea6c401203a76",
        },
    ),
    "wn18rr": Extra(
        f"{_GITHUB}/villmow/datasets_knowledge_embedding/"
        "9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/original/",
        "wn18rr",
        {
            "test.txt": "0383bceaaa1096cf3c03ec021ed0048068e2355dbfc0239b292cefdac821cec5",
            "train.txt": "038612e783c215ee5f3ca9fbfca27b8d0739be1028fe4ee7c174aecf0b83d5df",
            "valid.txt": "453ce7202afa58094a04d2b1560ee2b02660f1c260b32ce6651c8ccedd1028ab",
        },
    ),
}
