"""Every number that steers a search, with its reason. Nothing is timed, so reruns choose alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    first_rows: int  # every kind of model is tried on this many rows
    block_rows: int  # the best go on to blocks of this many,
    blocks: int  # and to at most this many blocks
    survivors: int
    gain_factor: float  # on the least gain for which a descent goes on
    sparse_rows: int  # how many rows of a map are scored while its shapes are compared


# A factor of 500 rows costs about what Python does around it, so fewer would save little.
EFFORTS = {
    "quick": Effort(300, 700, 2, 2, 2.5, 10_000),
    "default": Effort(500, 1000, 6, 4, 1.0, 30_000),
    "thorough": Effort(1000, 2500, 6, 6, 0.2, 100_000),
}

# The schedule.

# Up to here the last stage is one factor of all rows, which takes a fraction of a second.
EXACT_ROWS = 3000
# Above that, a tenth of the rows are kept from the search, within these limits. A thousand
# residuals fix a 95% interval's coverage to within a point.
HELD_BACK = 1000, 3000
# With fewer groups than this to spare, each group is left out of a sample in turn.
FEWEST_GROUPS = 100
# A stage is skipped unless it adds this factor to the rows, and so doubles the work.
GROWTH = 1.3
# A sample is made of patches of neighbours, so that it keeps the spacing of the rows. A larger
# share of the rows keeps it anyway, and has smaller patches, which cover the table better.
PATCH_ROWS = 16
# A model whose -2 log likelihood trails by more than this for each row is given up.
OUT_OF_REACH = 0.25
# Above this many rows on few columns, no exact factor sees all the scales of a map.
MAP_ROWS = 10_000
# The chosen shape of a map is tuned on this many times the rows that compared the shapes.
LAST_SPARSE_MULTIPLE = 3
# A row of the sparse likelihood takes about the time of this many flops. A series whose kernel has
# so many states that its filter would take longer is scored as a map.
SERIES_FLOPS = 2e5
# A map that is predicted to within this share of y's variance is free of noise. Its best alpha is
# then set by rounding, which only an exact factor shows.
NOISE_FREE = 1e-6
# Each term of a map's kernel adds about one plain fit's time, for which it must gain this much
# for each row.
PRICE_OF_A_SPARSE_TERM = 0.001
# How many n × n matrices, and copies of the table, are alive at once at most.
MATRICES, TABLES = 6, 8
# With less memory than blocks of this many rows need, a search would be a guess.
LEAST_BLOCK_ROWS = 250

# The price of tuning.

# Tuning one number that the rows determine lowers n·log(held-out error) by 2 on those rows, and
# raises it by 2 on new ones. That is twice Akaike's rule, since leaving out each row in turn
# counts every pair of rows twice.
PRICE = 4.0
# Held-out error asks only for a row beside its neighbours. The evidence asks at every distance,
# but trusts the noise to be Gaussian. This is its share in a merit, for each criterion.
EVIDENCE_SHARE = {"auto": 0.25, "loo": 0.0, "likelihood": 1.0}
# The width, in steps, of a prior that only keeps a curvature invertible.
VAGUE_WIDTH = 4.0
# The prior on log alpha, about a noise of this share of the signal. Without it alpha drifts to
# zero wherever the likelihood is flat, and no slope leads back.
USUAL_NOISE, NOISE_WIDTH = 0.03, 3.0
# Lengths are held together more firmly as the columns come to outnumber this share of the rows.
PLENTY = 0.05

# Far rows.

# The error on far rows counts in a merit as this many rows do, plus this share of all.
FAR_ROWS, FAR_SHARE = 10, 0.1
# Where rows lie in clusters, at least this share of new ones will fall between them. The errors of
# labels are bounded, so far rows may count for more without drowning near ones.
BETWEEN_CLUSTERS, FAR_LABELS = 0.02, 0.5
# Beside near rows, far ones have this weight in the curve from a label's score to its probability.
FAR_IN_LINK = 0.5
# Forecasts start at these shares of a series, and go on for this share of it.
ORIGINS, HORIZON = (0.65, 0.72, 0.79, 0.86, 0.93), 0.15
# A map is cut into this many regions. Fewer rows than this would leave only two or three in each.
REGIONS, LEAST_FAR_ROWS = 12, 30
# Scattered rows are all joined through this many neighbours, so what stays apart is a cluster.
CLUSTER_NEIGHBOURS = 5
# A category with this many levels is a sample of them, as customers and stations are.
MANY_LEVELS = 20
# It all but fixes y if a new level has this many times the squared error of a known one.
LEVELS_DECIDE = 4.0

# Descent.

# A step changes each length by at most e to this power: at first, and after good steps.
RADIUS, MOST_RADIUS = 1.5, 3.0
# After a step that is shorter than this, the curvature is updated by BFGS and not computed anew.
FRESH_CURVATURE = 1.0
# Newton's method needs 5 to 13 steps from a poor start, and BFGS three times as many.
STEPS, STEPS_WITHOUT_CURVATURE, RETREATS = 14, 40, 3
# Exact slopes send two alphas down through many decades, at about one for each step.
STEPS_WITH_SLOPES = 30
# A warm start is near its optimum, and the next fit goes on from where this one stops.
WARM_STEPS = 7
# The least gain for which a descent goes on, and its growth with the rows. A gain for each row is
# a share of the squared error, and this one is too small for anyone to notice.
LEAST_GAIN, GAIN_PER_ROW = 0.1, 1.4e-3
# The winner's last descent goes on to this share of that gain, which a period needs to forecast.
LAST_GAIN = 0.1
# With a flat prior, as on a kernel that the user wrote, the optimum itself is wanted.
FLAT_STEPS, FLAT_GAIN = 100, 0.004
# Steps shrink by about a fifth at worst, so what is left to gain is this many times the last.
GAIN_TO_COME = 4
# The curvature of a few blocks stands for that of all.
INFORMED_BLOCKS = 2

# Alpha.

# It stays above this share of the kernel matrix's trace, where rounding cannot decide a score,
# and below this multiple, where the model is already constant.
ALPHA_RANGE = 1e-13, 1e2
# For the linear kernel, the lower end is this share of its least eigenvalue.
LINEAR_FLOOR = 1e-7
# A ladder of alphas rises by this factor, and is then made finer around its best rung, twice.
RUNG, FINER = 10**0.5, 8
# One that rounding would spoil is raised by this factor at a time.
SAFER_ALPHA = 10.0
# Interpolation is chosen only where every pivot is this many roundings of the trace clear of zero.
INTERPOLATION_MARGIN = 100
# On fewer rows float32 saves nothing worth its rounding.
SINGLE_PRECISION_ROWS = 200

# Where moves start. A descent goes on from there, so each needs to be right only within a factor
# of a few.

# The ratio of noise to signal: at first, and at most where a model is given own lengths.
FIRST_NOISE, MOST_NOISE = 0.1, 0.3
# A richer model starts with at least this share of the last error as its noise.
LEAST_NOISE = 0.03
# Lengths are scanned in this ratio, which is about the reach of one step.
SCAN_RATIO = 4.0
# A simulator's model is tried where less than this share of y's variance is left unexplained.
# With more rows than this for each length, the prior has little say anyway.
NEARLY_EXACT, FEW_RUNS = 0.1, 10
# A model that leaves this share of y's variance may have missed the signal altogether.
NOTHING_EXPLAINED = 0.85
# Idle columns are tried again at this length, in spreads, times the root of their number.
REVIVED_LENGTH = 3.0
# One that is this many times longer than the shortest, and than its spread, is tried without.
NEGLIGIBLE = 30.0
# A column this many times longer than the shortest changes the kernel by under a millionth.
IDLE = 1e3
# The total weight of an additive kernel's columns, and whether they are rough.
ADDITIVE_STARTS = (0.3, True), (2.0, True), (0.3, False), (2.0, False)
# A written kernel also starts with lengths at these shares of the columns' spreads. Each further
# term's are this many times shorter, so that terms of one kind do not start alike.
WRITTEN_LENGTHS, STAGGER = (2.0, 0.4, 0.05), 4.0
WRITTEN_NOISES = 1e-4, 1e-2, 0.5
# A warp passes through the column's quantiles at these shares. One that is this well correlated
# with its column would be a second copy of it.
KNOTS, SAME_SHAPE = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1), 0.985
# Levels get scores if those are at least this much signal for a typical row.
LEAST_RELIABILITY = 0.6

# Limits on work. Beyond each, the columns that matter most are taken.

MOST_LENGTHS, MOST_PARAMETERS = 300, 700  # a Newton step grows as the cube of their number
MOST_MAPPED = 24  # and a metric has the square of its columns
MOST_WARPS = MOST_ADDITIVE = 24  # each costs a pass over the matrix
MOST_LEVELS, MOST_SPECTRA, MOST_CYCLES = 200, 12, 3
# The rows that give a typical distance, a level's mean effect, and single columns' effects.
PROBED_ROWS, LEVEL_PROBES, SCREENED_ROWS = 100, 32, 4000

# With more values than this, what a column could do between them is under 1e-3 of its effect.
FEW_VALUES = 6

# Twins.

# Twins are tried as separate rows if that adds this share of the rows, and their slopes, in
# spreads of y for each of X, are within this factor of one. Smaller steps than this are rounding.
SLOPE_ROWS, USUAL_SLOPE, LEAST_STEP = 0.2, 20.0, 1e-9
# They stay separate if that leaves at most this share of the squared error.
SLOPES_GAIN = 0.65
# Copies get a term of their own if that would lower the squared error by this share.
COPIES_GAIN = 0.02
# This share of the noise stays with alpha, so that solvers need few more steps. It costs a copy
# 3% of its gain.
COPIES_NOISE = 0.2

# Families.

# A plain kernel is tuned and its mode found this many times at most, or until alpha moves by less
# than this share, which moves no prediction by a tenth of its error.
REWEIGHTINGS, CONVERGED_ALPHA = 4, 0.3
# Those modes only give weights, so a tol that finds them to a hundredth will do.
ROUGH_MODE, SOLVER_STEPS = 1e-3, 1000
# Box-Cox's sigma is at most this many times the residuals' spread. More would be mending a drift.
MOST_SIGMA = 1.5
# A family is tried on about this many rows, for this many steps from the Gaussian kernel.
TRIAL_ROWS, TRIAL_STEPS = 1000, 4
# The likelihood hardly tells closer powers apart. None bends a y that varies by less than this
# share of its largest value.
POWERS, LEAST_RANGE = (0.0, 0.25, 0.5), 0.2
# It earns a search of its own if it might lower the squared error by this share. Less is not worth
# twice the time.
WORTH_A_SEARCH = 0.03
# It earns one anyway if tuning has shrunk the Gaussian's held-out errors by this factor. That takes
# a tuned number for every ten rows or so, and so a table on which a search is quick.
OVERFITTED = 1.1
# A rise in squared error speaks against a family from this many of its standard errors.
SIGNIFICANT_RISE = 1.0
# A fit is close if it leaves less than this share of the variance. Seasonal series mostly do.
CLOSE_FIT = 0.08
# A sign or a skew counts from this many standard errors, as chance gives once in eighty times.
SIGNIFICANT = 2.5
# y is bounded at zero if this many of its values should be negative. None is, once in twenty times.
MISSING_NEGATIVES = 3.0
# At most this share of the rows are wild. More would be a second kind of row.
WILD_SHARE = 0.1
# The tail beneath a gap is judged on this many rows, at least and at most.
TAIL_ROWS = 5, 200
# It counts as no lighter than the Gaussian's, where the ratios of ties would say so.
LIGHTEST_TAIL = 0.15
# A gap has these odds against chance, and is at least this ratio, or it would harm no fit.
WILD_ODDS, LEAST_GAP = 1000.0, 2.0
# A wild row's error is at least this share of y's median deviation. A noiseless fit has gaps too.
VISIBLE = 0.25
# Wild values can hide lesser ones, so the search is run again up to this many times.
WILD_ROUNDS = 3
# With these degrees of freedom Student-t keeps nineteen twentieths of the Gaussian's efficiency.
WILD_DEGREES = 6.0
# A wild value within this many scales can pull the fit no further than to itself, which does less
# harm than the alpha that would prevent it.
HARMLESS_SCALES = 30
# Where the other rows have a skewed tail, whose mean is wanted, the scale is this many times their
# spread. It is at least this share of y's range, so that a noiseless fit discounts no good row.
WIDER_SCALE, LEAST_SCALE = 3.0, 1e-3
# Beyond this many median deviations, or four standard ones, Gaussian errors hold a thousandth of
# their squares. Tails are heavy where they hold this share, as with 2.5 degrees of freedom.
FAR_OUT, HEAVY_SHARE = 6.0, 0.5

# Fixed effects.

# Estimates of greatest likelihood are reported, and this gain is a thousandth of a standard error.
REML_GAIN = 1e-6

# A level that only one row has cannot be predicted without that row. A prior of this share of the
# rows' own information keeps its error finite, and moves the likelihood by as little.
EFFECTS_PRIOR = 1e-6

# Several outputs.

# Their covariance has T(T + 1)/2 numbers, which above this many pass MOST_PARAMETERS.
MOST_OUTPUTS = 36
# The kernels of this many outputs are tried for all. Each costs a factor.
MOST_BASES = 6
# Each output's mean has this prior variance, in that of y. It is as good as flat.
MEANS_VARIANCE = 10.0
# A second term starts with this share of the first one's variance.
ADDED_SHARE = 0.1
# The levels of a category are taken for outputs if their scales plainly differ by this factor. The
# smallest then has under a twentieth of the largest's variance, so one noise would drown it.
OTHER_SCALE = 5.0
# A category with more levels is a sample of them. A level needs this many rows to show a scale.
MOST_NOTICED, LEAST_VALUES = MANY_LEVELS, 3
# A simulator has at most this many fidelities. With more runs than this, each can do without
# the others.
MOST_FIDELITIES, MOST_RUNS = 3, 300
# With fewer cheap runs than this for each costly one, they would hardly have been worth making.
CHEAP_RUNS = 2
# This share of the most that could be called independent noise is, so that the rest has a root.
OWN_NOISE = 0.99
# A further term has a scale for each output, and each costs this much, by Akaike's rule.
PRICE_OF_A_SCALE = 2.0
# Fidelities start with these multiples of the lengths so far, and this ratio of noise to signal.
FIDELITY_WIDTHS, FIDELITY_NOISE = (1.0, 0.5), 1e-4
# Coregional's prior gives one chance in twenty that an output is a multiple of another: 2·log(20).
PRICE_OF_A_MULTIPLE = 6.0
