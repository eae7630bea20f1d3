"""The report's sections on the noise ceiling and the brain maps."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from .._plan import Plan
from .._statistics import GROUP, Map
from .canvas import new_figure

if TYPE_CHECKING:
    from .page import _Page

# The subjects whose maps are drawn. All are in the files.
_MOST_DRAWN = 3
# The mesh that nilearn ships has the first so many vertices of every finer fsaverage.
_FSAVERAGE5 = 10_242
_COLOURS = "YlOrRd"


def _draw_surface(figure: Figure, halves: list[np.ndarray], top: float) -> None:
    from nilearn import datasets, plotting

    mesh, sides = datasets.fetch_surf_fsaverage("fsaverage5"), ("left", "right")
    for place, (side, view) in enumerate(
        [(0, "lateral"), (0, "medial"), (1, "medial"), (1, "lateral")]
    ):
        ax = figure.add_axes((0.22 * place, 0, 0.22, 1), projection="3d", rasterized=True)
        plotting.plot_surf(
            mesh[f"infl_{sides[side]}"],
            halves[side][:_FSAVERAGE5],
            mesh[f"sulc_{sides[side]}"],
            hemi=sides[side],
            view=view,
            axes=ax,
            **_style(top),
        )


def _style(top: float) -> dict[str, Any]:
    return {"cmap": _COLOURS, "vmin": 0, "vmax": top, "threshold": 1e-6, "colorbar": False}


def draw_map(own: Map, is_shown: np.ndarray, label: str) -> Figure | None:
    """Draw the positive values where ``is_shown``. A surface needs the mesh of fsaverage."""
    from nilearn import image, plotting

    places, values = own.places, np.where(is_shown & (own.values > 0), own.values, 0)
    images: list[Any] = list(places.to_images(values).values())
    top = float(values.max())
    is_drawn = places.affine is not None or (
        places.space.startswith("fsaverage") and places.n_left >= _FSAVERAGE5
    )
    if not top or not is_drawn or 1 in places.columns.shape:
        return None
    figure = new_figure(2.5)
    figure.set_layout_engine("none")
    if places.affine is None:
        _draw_surface(figure, [np.nan_to_num(half.agg_data()) for half in images], top)
    else:
        data = images[0].get_fdata()
        shown = image.new_img_like(images[0], np.nan_to_num(data))
        options = _style(top) | {"figure": figure, "axes": (0, 0, 0.88, 1), "symmetric_cbar": False}
        options["resampling_interpolation"] = "nearest"
        if places.space.startswith("MNI152"):
            plotting.plot_glass_brain(shown, display_mode="lyrz", plot_abs=False, **options)
        else:
            peak, grey = np.unravel_index(np.nanargmax(data), data.shape), 0.8 * np.isfinite(data)
            # The mask is the background. Its largest value is drawn white, and the peak hides that.
            grey[peak] = 1
            brain, cuts = image.new_img_like(shown, grey), (places.affine @ [*peak, 1])[:3]
            options |= {"black_bg": False, "draw_cross": False, "dim": 2}
            plotting.plot_stat_map(shown, brain, cuts, **options)
    scale = ScalarMappable(Normalize(0, top), colormaps[_COLOURS])
    figure.colorbar(scale, cax=figure.add_axes((0.9, 0.15, 0.015, 0.7)), label=label)
    return figure


def add_maps(page: "_Page", plan: Plan, scores: pd.DataFrame, maps: list[Map], label: str) -> None:
    """Draw the group's maps and those of the first subjects."""
    if not maps:
        return
    page.add("h2", "Maps")
    found, cases = {own[:3]: own for own in maps}, list(dict.fromkeys(own.case for own in maps))
    text = (
        "Every map is a file in maps/. A figure is left out if it would be empty, or if it is of a "
        "surface other than fsaverage."
    )
    if (GROUP,) not in cases and scores["subject"].nunique() > 1:
        text += " There is no map of the group, since the subjects share no template space."
    page.add("p", text)
    if plan.voxelwise:
        page.add(
            "p",
            "Significant voxels have a corrected p ≤ 0.05 in that subject. Reliable ones have a "
            "noise ceiling, and the last two columns are means over them.",
        )
        table = scores.drop(columns=["channel", "baseline", "gain"])
        page.table(table, n_voxels="voxels", n_significant="significant", n_reliable="reliable")
    drawn = [case for case in cases if case != (GROUP,)][:_MOST_DRAWN]
    for case in [(GROUP,), *drawn]:
        who = "the group" if case == (GROUP,) else ", ".join(case)
        models = plan.study.models if case == (GROUP,) else plan.largest
        wanted = [(model, measure) for model in models for measure in ("score", "gain")]
        for model, measure in [*wanted, ("", "ceiling")]:
            if (own := found.get((model, case, measure))) is None:
                continue
            is_shown, caption = np.isfinite(own.values), "Positive values, with no test."
            if measure == "ceiling":
                caption = "Where the repeats share a signal, with an uncorrected p ≤ 0.001."
            elif test := found.get((model, case, f"{measure}_pvalue")):
                if (test.values <= 0.05).any():
                    is_shown, caption = test.values <= 0.05, "Where the corrected p is ≤ 0.05."
                else:
                    caption = "Nothing has a corrected p ≤ 0.05, so all positive values are shown."
            elif test := found.get((model, case, "score_pvalue")):
                is_shown, caption = test.values <= 0.05, "Where the score is significant."
            title = f"{measure.capitalize()}{f' of {model}' * bool(model)} in {who}"
            page.figure(draw_map(own, is_shown, label), title, caption)


def add_ceiling(page: "_Page", plan: Plan, scores: pd.DataFrame) -> None:
    """Set each model's score against the ceiling, if stimuli were repeated."""
    if "ceiling" not in scores:
        return
    page.add("h3", "Noise ceiling")
    page.add(
        "p",
        "The ceiling is the score that the true response would reach, as estimated from the "
        "repeats of a stimulus (Schoppe et al., 2016). A channel has one only if its repeats share "
        "a signal, with p ≤ 0.001. These are means over such channels, and then over subjects.",
    )
    rows = scores.dropna(subset="ceiling")
    if plan.voxelwise:
        rows = rows.assign(score=rows["score_reliable"])
    keys = ["model", *plan.within]
    means = rows.groupby([*keys, "subject"], sort=False)[["score", "ceiling"]].mean()
    by_model = means.groupby(keys, sort=False)
    table = by_model.mean().assign(n_subjects=by_model.size()).reset_index()
    if len(table):
        page.table(table.assign(share=table["score"] / table["ceiling"]))
    else:
        page.add("p", "No channel has one.")
