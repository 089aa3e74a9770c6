"""What each lesson's committed laptop-scale run has to reach, as (lowest, highest)."""

from math import inf

TARGETS = {
    "00_tour": {"accuracy": (0.95, 1), "loss": (0, 0.05), "guessing_loss": (2, inf)},
    "01_tokenizers": {
        "tokens_per_word": (1, 1.6),
        "gpt2_on_english": (1, 1.3),
        "gpt2_on_dutch": (2, inf),
        "dutch_bpe_on_dutch": (1, 1.5),
    },
    "02_attention": {
        "no_attention_at_32": (0, 65),
        "additive_at_32": (95, 100),
        "multi_head_at_32": (95, 100),
    },
    "03_transformer": {
        "causal_right": (95, 100),
        "peeking_right": (0, 20),
        "peeking_loss": (0, 0.1),
    },
    "04_translation": {
        "bleu": (15, 100),
        "word_for_word_bleu": (0, 15),
        "gain_from_averaging": (0, inf),
        "gain_from_warm_up": (0.2, inf),
    },
    "05_decoder_only": {"lead_over_bigram": (0.1, inf), "gpt2_logit_difference": (0, 1e-3)},
    "06_masked_language_model": {
        "lead_over_frequency": (2, inf),
        "die_dat_over_majority": (10, 100),
        "stuck_lead_over_frequency": (0, 1),
        "gain_from_dynamic_blanks": (1, inf),
        "next_sentence_by_rule": (70, 100),
    },
    "07_real_weights": {
        "state_difference": (0, 1e-4),
        "attention_difference": (0, 1e-4),
        "logit_difference": (0, 1e-3),
        "sense_gap": (0.15, 1),
        "die_dat": (90, 100),
    },
    "08_sentence_heads": {
        "accuracy": (82, 100),
        "bag_of_words": (70, 82),
        "gain_from_pretraining": (10, 50),
        "entailment": (60, 100),
        "die_dat_choice": (72, 100),
    },
    "09_token_and_span_heads": {
        "entity_f1": (75, 100),
        "entity_f1_looked_up": (0, 60),
        "brief_f1": (25, 100),
        "published_f1": (75, 100),
        "gap_to_transformers": (-1, 1),
        "abstaining_f1": (65, 100),
    },
    "10_reading_attention": {
        "previous_token_head": (0.5, 1),
        "next_token_head": (0.9, 1),
        "separator_head": (0.7, 1),
        "cost_of_neighbour_heads": (1, inf),
        "cost_of_separator_heads": (-0.4, 0.4),
        "worst_cost_of_random_heads": (-0.4, 0.4),
        "subject_found_by_changing": (95, 100),
    },
    "11_xlnet_two_streams": {
        "lead_over_frequency": (2.3, inf),
        "off_by_one_loss": (0, 1),
        "gain_on_pairs": (0.2, inf),
        "gain_when_apart": (-0.05, 0.05),
    },
    "12_xlnet_long_context": {
        "gap_to_transformers": (0, 1e-4),
        "lead_over_frequency": (2.3, inf),
        "gain_from_memory": (0, inf),
        "gain_from_pretraining": (2, inf),
    },
    "13_knowledge_graphs": {
        "hits_at_10": (0.15, 1),
        "popular_hits_at_10": (0, 0.1),
        "median_rank": (1, 1000),
        "neighbour_has_same_type": (0.9, 1),
        "opposites_over_random": (0, 0.3),
        "step_of_opposite": (0, 0.5),
    },
    "14_ernie": {
        "lead_on_masked_words": (1, inf),
        "entities_restored": (70, 100),
        "restored_by_chance": (0, 70),
        "gain_from_entities": (5, 100),
        "typing_by_look_up": (80, 95),
        "relations_over_majority": (40, 100),
    },
    "15_unilm_pseudo_masks": {
        "lead_at_mask": (2.0, inf),
        "lead_at_pseudo_mask": (2.0, inf),
        "span_lead_at_mask": (0.5, inf),
        "span_lead_at_pseudo_mask": (0.5, inf),
        "leaky_training_loss": (0, 3),
        "gain_next_to_a_block": (0.3, inf),
    },
    "16_unilm_generation": {
        "headline_rouge_1": (35, 100),
        "gain_over_lead": (10, 100),
        "questions_ours_rouge_1": (25, 100),
        "questions_copying_rouge_1": (20, 35),
        "gain_from_pretraining_in_writing": (0.2, inf),
        "gain_from_pretraining_in_tagging": (0, 100),
    },
    "17_head_to_head": {
        "spread_of_one_models_losses": (2, inf),
        "best_gain_in_tagging": (1, 100),
        "left_to_right_gain_in_writing": (0.3, inf),
    },
    "18_scaling_up": {
        "flops_saved_by_targets": (0.3, 1),
        "plain_over_fused_memory": (5, inf),
        "loss_gap_between_precisions": (0, 0.1),
        "two_process_error": (0, 1e-5),
    },
}
SECONDS = {"00_tour": 60}  # and 8 minutes for the others


def misses(metrics, targets):
    return {
        name: metrics.get(name)
        for name, (lowest, highest) in targets.items()
        if name not in metrics or not lowest <= metrics[name] <= highest
    }
