"""LinUCB's rewards for ratings, where a user's context is the latent factors of their history."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from bnads.challengers.layers import Array
from bnads.challengers.linucb import FOLDS, Reward, Trials, fit_linucb
from bnads.core.arrays import Bools, Ints

_FACTORS = 24
_LOADING_SCALE = 4.0  # makes a user's factors about as long as the constant beside it
_RIDGE = 30.0


def pair_rewards(rated: Bools, negatives: int, rng: np.random.Generator) -> Reward:
    """The reward of every [user, item], learned from other users' ratings alone."""
    fold = rng.permutation(len(rated)) % FOLDS
    estimate, bonus = np.empty((2, *rated.shape), np.float32)
    for held_out in (fold == index for index in range(FOLDS)):
        others, own = rated[~held_out], rated[held_out]
        loadings = _loadings(others)
        linucb = fit_linucb(_trials(others, loadings, negatives, rng), rated.shape[1], _RIDGE)
        table = np.array(
            linucb.table(_context(own @ loadings, own.sum(1)), np.arange(len(loadings)))
        )
        users, items = np.nonzero(own)
        table[:, users, items] = linucb.rows(_context_without(own, loadings, users, items), items)
        estimate[held_out], bonus[held_out] = table
    # Centring changes no user's order, and keeps a large α near the range that NCF trained on.
    return Reward(estimate, bonus - bonus.mean(1, keepdims=True))


def _trials(rated: Bools, loadings: Array, negatives: int, rng: np.random.Generator) -> Trials:
    """Each rating, and users who passed that item over. An item with few ratings has few trials."""
    raters, items = np.nonzero(rated)
    users = np.r_[raters, rng.choice(raters, negatives * len(raters))]
    items = np.tile(items, 1 + negatives)
    real = np.arange(len(users)) < len(raters)
    counted = real == rated[users, items]  # A drawn user may turn out to have rated the item.
    context = _context_without(rated, loadings, users, items)
    return Trials(context, items, counted.astype(np.float64), real.astype(np.float64))


def _loadings(rated: Bools) -> Array:
    """[item, factor]: the leading singular vectors of the users' histories."""
    histories = csr_array(rated / np.sqrt(rated.sum(1, keepdims=True).clip(1)))
    rank = min(rated.shape)
    loadings = svds(histories, min(_FACTORS, rank - 1), v0=np.ones(rank))[2]
    return (_LOADING_SCALE * loadings.T).astype(np.float32)


def _context_without(rated: Bools, loadings: Array, users: Ints, items: Ints) -> Array:
    """Each pair's context, with its own item taken out of the history."""
    own = rated[users, items]
    return _context(
        (rated @ loadings)[users] - own[:, None] * loadings[items], rated.sum(1)[users] - own
    )


def _context(sums: Array, counts: Ints) -> Array:
    return np.c_[sums / np.sqrt(counts.clip(1))[:, None], np.ones(len(sums))].astype(np.float32)
