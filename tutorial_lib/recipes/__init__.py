"""The work of `course train`. Each task is a `Recipe`, and one runner trains them all."""

import pkgutil
from importlib import import_module

from tutorial_lib.recipes.findings import bag_of_words, by_neighbour, by_popularity
from tutorial_lib.recipes.findings import closest_sentence, commonest, lead, look_up_tags, words_of
from tutorial_lib.recipes.ernie import TYPING, held_out_scores, wordnet_knowledge
from tutorial_lib.recipes.findings import answer_f1, best_threshold, bleu, rouge
from tutorial_lib.recipes.finetuning import fitting_sentences
from tutorial_lib.recipes.pretraining import POSITIONS
from tutorial_lib.recipes.runner import RECIPES, Recipe, Report, Request, recipe_for, train
from tutorial_lib.recipes.seq2seq import encoded, held_out_loss
from tutorial_lib.recipes.transe import FOR_ERNIE, NEAR_MARGIN, NEAR_WEIGHT, PULL, RIVALS
from tutorial_lib.recipes.translate import Snapshots

for _module in pkgutil.iter_modules(__path__):  # so a new task needs nothing but its file
    import_module(f"{__name__}.{_module.name}")
