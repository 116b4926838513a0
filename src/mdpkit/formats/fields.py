"""The columns of a model's table, and their usual spellings."""

from mdpkit.formats.header import Field, Header
from mdpkit.support.errors import ModelError

_SPELLINGS = {
    "state": "s st from from_state state_from id_state_from current_state start_state source source_state src origin "
    "states state_t state_id state_name",
    "action": "a at act id_action actions action_t action_id action_name decision choice control",
    "next_state": "s' state' sp s2 st1 s_next next_s to to_state state_to id_state_to next next_states state_next "
    "state_t1 next_state_id new_state end_state successor target target_state destination dest dst",
    "probability": "p pr prob probs proba probabilities chance transition_probability transition_prob trans_prob",
    "reward": "r rewards immediate_reward expected_reward payoff profit",
    "cost": "costs immediate_cost expected_cost",
    "done": "terminal terminated is_terminal is_done",
}

PAYOFFS = ("reward", "cost")
FIELDS = {name: Field(words.split(), number=name in ("probability", *PAYOFFS)) for name, words in _SPELLINGS.items()}


def payoff_of(header: Header) -> str | None:
    """Which of "reward" and "cost" the table has."""
    found = [name for name in PAYOFFS if name in header.matches]
    if len(found) > 1:
        raise ModelError(
            f"{header.grid.name} has both a reward and a cost column. Combine them, or ignore one with "
            "--columns cost= (columns={'cost': None})."
        )
    return found[0] if found else None
