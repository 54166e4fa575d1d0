"""What MXNet's metrics take. The driver shares this module, so it needs no NumPy."""

ALIASES = {
    "accuracy": "acc",
    "top_k_accuracy": "top_k_acc",
    "topkaccuracy": "top_k_acc",
    "crossentropy": "ce",
    "negativeloglikelihood": "nll_loss",
    "pearsoncorrelation": "pearsonr",
    "torch": "loss",
    "caffe": "loss",
}
"""Other names in the registry for the same value."""
BINARY = ("f1", "fbeta", "mcc", "binaryaccuracy")
REGRESSION = ("mae", "mse", "rmse", "pearsonr", "meancosinesimilarity", "meanpairwisedistance")
MULTICLASS = ("acc", "top_k_acc", "perplexity", "ce", "nll_loss", "pcc", "loss")
KNOWN = (*BINARY, *REGRESSION, *MULTICLASS, *ALIASES)
"""The metrics that have a reference in NumPy."""
WRAPPERS = {
    "composite": "it only calls other metrics; name those",
    "compositeevalmetric": "it only calls other metrics; name those",
    "custommetric": "it only calls a function that its user gives it",
}


def kind_of(name: str) -> str:
    """Returns the metric's main name, if `name` is an alias, or else `name`."""
    return ALIASES.get(name, name)
