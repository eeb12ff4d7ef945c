"""Beginning a new cube beside the old one. The old one stays until its successor lacks nothing."""

import hashlib

from chla_cloud.errors import InputError
from chla_cloud.job.quantities import CHLA
from chla_cloud.models.model import Model
from chla_cloud.products.key import digest_of
from chla_cloud.products.run import Run
from chla_cloud.products.water import NewMask, build_water_mask, store_water_mask
from chla_cloud.store.cube import CONTEXT_BANDS, Cube, create_cube, list_days
from chla_cloud.store.output import Output
from chla_cloud.store.places import ZARR_ROOT, Place
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, WATER, DamagedStoreError

REBUILDING = ".reprocess"
PURPOSE = f"{REBUILDING}/purpose"
SAME_MODEL = b"the same model"  # as a purpose: for a new mask or an earlier first day


def readable_cube(folder: Place) -> Cube | None:
    try:
        cube = Cube(folder / CUBE)
        _ = cube.records
    except DamagedStoreError:
        return None
    return cube


def start_cube(
    run: Run,
    output: Output,
    water: WaterMask,
    model: Model,
    *,
    successor_to: Cube | None = None,
    keeping_model: bool = False,
) -> None:
    recipe = run.recipe.of_cube
    bands: tuple[str, ...] = CONTEXT_BANDS
    if successor_to and keeping_model:
        recipe["model"] = successor_to.recipe["model"]
        if water.digest == successor_to.attributes["water_digest"]:
            bands = successor_to.context_bands  # so that its days can be copied
    with output.stage() as stage:
        create_cube(
            stage / CUBE,
            water,
            model.applied_to(run.area),
            recipe,
            quantity=CHLA,
            simulated=is_simulated(run),
            context_bands=bands,
            successor_to=successor_to,
        )
        output.replace(stage, [CUBE])


def is_simulated(run: Run) -> bool:
    return all(scene.simulated for scene in run.listing.scenes)


def begin_reprocess(run: Run) -> None:
    """With a new mask and a new model."""
    beside = _begin(run, _purpose_of_reprocess(run))
    water = build_water_mask(run, beside)
    start_cube(run, beside, water, run.calibration.model(water), successor_to=readable_cube(run.job.folder))


def begin_successor(run: Run, old: Cube, new_mask: NewMask | None) -> None:
    """With the old cube's model, and without a new mask also with its mask."""
    beside = _begin(run, SAME_MODEL)
    if new_mask:
        water = store_water_mask(run, beside, new_mask)
    else:
        (run.job.folder / WATER).copy_to(beside.folder / WATER, beside.confirm)
        water = WaterMask(beside.folder / WATER)
    start_cube(run, beside, water, old.model(), successor_to=old, keeping_model=True)


def refuse_to_lose_passes(run: Run) -> None:
    if unlinked := run.passes.unlinked:
        raise InputError(
            f"A new cube would lose {len(unlinked)} passes that the catalog no longer lists, and whose links the "
            f"cube does not hold: {list_days(unlinked)}. Have the catalog list them again, or choose another "
            "`output`. To give them up, leave them out of `dates` or add them to `scenes.exclude`."
        )


def is_being_rebuilt(run: Run) -> bool:
    """Whether a cube for this job has been begun beside the old one, and has not yet taken its place."""
    folder = run.job.folder
    begun = readable_cube(folder / REBUILDING)
    if not begun or run.recipe.cube_changes(begun) or begun.first_day > run.job.first_day:
        return False
    if run.reprocess and (folder / PURPOSE).read() != _purpose_of_reprocess(run):
        return False
    return not is_left_over(folder)


def is_left_over(folder: Place) -> bool:
    """Whether what lies beside the cube is of no use. A cube that was begun for another job may yet be."""
    if not (folder / REBUILDING).exists():
        return False
    begun, old = readable_cube(folder / REBUILDING), readable_cube(folder)
    return begun is None or (old is not None and old.id == begun.id)


def keeps_model(folder: Place) -> bool:
    return (folder / PURPOSE).read() == SAME_MODEL


def clear_rebuild(output: Output) -> None:
    output.delete(f"{REBUILDING}/{CUBE}/{ZARR_ROOT}")  # first, so that a half-deleted cube is never resumed
    output.delete(REBUILDING)


def _begin(run: Run, purpose: bytes) -> Output:
    clear_rebuild(run.output)
    run.output.write(PURPOSE, purpose)
    return run.output.within(REBUILDING)


def _purpose_of_reprocess(run: Run) -> bytes:
    """`--reprocess` goes on with a cube that it began only while the samples are the same."""
    paths = run.job.samples.path if run.job.samples else ()
    files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()]
    return digest_of(files, run.job.samples, run.job.first_day).encode()
