"""How jobs train and apply each kind of model, where that differs from the plain `Recipe`."""

from pkgutil import resolve_name

from sparsedist.jobs.recipes.recipe import Recipe

_HERE = "sparsedist.jobs.recipes"
RECIPES = {
    "gaussian_mixture": f"{_HERE}.mixture:MixtureRecipe",
    "soft_impute": f"{_HERE}.completion:CompletionRecipe",
    "hard_impute": f"{_HERE}.completion:CompletionRecipe",
    "dictionary": f"{_HERE}.dictionary:DictionaryRecipe",
    "overlapping_dictionary": f"{_HERE}.dictionary:OverlappingRecipe",
    "npe": f"{_HERE}.embedding:EmbeddingRecipe",
    "sparse_linear_classifier": f"{_HERE}.linear:LinearRecipe",
    "sparse_linear_regressor": f"{_HERE}.linear:LinearRecipe",
}
# Actions that also run in a job that names no model.
WITHOUT_MODEL = {
    "denoise": f"{_HERE}.dictionary:Denoise",
    "neighbors": f"{_HERE}.embedding:Neighbors",
}


def recipe_for(type_name: str) -> Recipe:
    """The recipe for a model of this type, or for a chain that ends in one."""
    recipe: Recipe = resolve_name(RECIPES[type_name])() if type_name in RECIPES else Recipe()
    return recipe
