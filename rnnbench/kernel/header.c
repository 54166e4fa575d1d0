// What every generated kernel starts with: functions, threads, moving rows and matrix products.
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <tgmath.h>

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline, unused))

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// ---- Functions. They have no branches, so that loops over them are vectorized. Each gives what
// the C library's gives for a NaN, an infinity and a tiny value, within a few units of rounding.

#if IS_DOUBLE
typedef double real;
typedef uint64_t real_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define LARGEST_LOG 750
#define FIRST_INFINITE_LOG 710
#else
typedef float real;
typedef uint32_t real_bits;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define LARGEST_LOG 105         // past this, exp is infinite or 0
#define FIRST_INFINITE_LOG 89   // at this, `power_of_two` gives infinity
#endif
typedef union { real value; real_bits bits; } Bits;
// Adding this rounds to a whole number, and leaves that number in the lowest bits.
#define ROUNDER ((real)(3ull << (MANTISSA_BITS - 1)))

// Chooses by bits, and not by a branch. GCC 12 can give wrong results where it vectorizes a loop
// that has several branches on one test.
INLINE real choose(int test, real if_true, real if_false) {
  Bits chosen = {if_true}, other = {if_false};
  const real_bits mask = -(real_bits)test;
  chosen.bits = (chosen.bits & mask) | (other.bits & ~mask);
  return chosen.value;
}

// A NaN stays one.
INLINE real between(real x, real low, real high) {
  return choose(x > high, high, choose(x < low, low, x));
}

INLINE real nearest_whole(real x) { return (x + ROUNDER) - ROUNDER; }

INLINE real power_of_two(real whole) {
  Bits number = {whole + ROUNDER};
  number.bits = (number.bits + EXPONENT_BIAS) << MANTISSA_BITS;
  return number.value;
}

// Finds the n for which exp(x) = 2^n * (1 + result). The result is a Taylor series.
INLINE real split_exponential(real x, real *n) {
  *n = nearest_whole(x * (real)1.4426950408889634);
  // log(2) is in two parts, of which the first multiplies exactly.
  const real r = x - *n * (real)0.693145751953125 - *n * (real)1.4286068203094173e-6;
  real series = (real)(1.0 / 5040);
#if IS_DOUBLE
  series += r * (1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800 + r * (1.0 / 39916800 +
            r * (1.0 / 479001600 + r * (1.0 / 6227020800))))));
#endif
  series = (real)(1.0 / 120) + r * ((real)(1.0 / 720) + r * series);
  series = (real)0.5 + r * ((real)(1.0 / 6) + r * ((real)(1.0 / 24) + r * series));
  return r + r * r * series;
}

INLINE real exponential(real x) {
  real n;
  const real rest = split_exponential(between(x, -LARGEST_LOG, LARGEST_LOG), &n);
  const real half = nearest_whole(n * (real)0.5);
  // In two factors, since 2^n alone may be out of range where the result is not.
  return (1 + rest) * power_of_two(half) * power_of_two(n - half);
}

// Past 40, exp(x) - 1 is exp(x), and below -40 it is -1, even in float64.
INLINE real bounded_exponential_minus_1(real x) {
  real n;
  const real rest = split_exponential(between(x, -40, 40), &n), scale = power_of_two(n);
  return scale * rest + (scale - 1);
}

INLINE real exponential_minus_1(real x) {
  return choose(x > 40, exponential(x), bounded_exponential_minus_1(x));
}

INLINE real logistic(real x) {
  real n;
  const real rest = split_exponential(between(-x, -40, FIRST_INFINITE_LOG), &n);
  return 1 / (1 + (1 + rest) * power_of_two(n));
}

INLINE real hyperbolic_tangent(real x) {
  const real grown = bounded_exponential_minus_1(2 * x);
  return grown / (grown + 2);
}

// ---- A call, and its threads

typedef struct {
  int64_t steps;        // of the longest sequence
  int64_t padded_steps; // of the arrays
  int64_t batch, trains, most_threads;
  uint64_t seed;
  const int64_t *starts;  // each step's first row among all steps' rows; the total follows twice
  const int64_t *order;   // the batch's sequences, the longest first
  const double *dropouts; // for each mask, the rate of its zeros and the value of the rest
  real **arrays;
} Call;

typedef struct { _Alignas(64) atomic_int arrived; _Alignas(64) atomic_uint meetings; } Barrier;
typedef struct { int rank, size; Barrier *barrier; } Team;

static void run_in_threads(void (*work)(const Call *, Team), const Call *call) {
  Barrier barrier = {0};
#pragma omp parallel num_threads(least(omp_get_max_threads(), call->most_threads))
  work(call, (Team){omp_get_thread_num(), omp_get_num_threads(), &barrier});
}

// Waits for all threads. OpenMP's barrier makes a system call, which is slow beside a small step.
APART void meet(Team team) {
  if (team.size == 1) return;
  const unsigned meeting = atomic_load(&team.barrier->meetings);
  if (atomic_fetch_add(&team.barrier->arrived, 1) == team.size - 1) {
    atomic_store(&team.barrier->arrived, 0);
    atomic_store(&team.barrier->meetings, meeting + 1);
  }
  for (int64_t tries = 0; atomic_load(&team.barrier->meetings) == meeting; tries++)
    if (tries > 20000) sched_yield();  // the thread that is late may be waiting for this core
}

INLINE int64_t share_start(Team team, int64_t count) { return count * team.rank / team.size; }
INLINE int64_t share_end(Team team, int64_t count) { return count * (team.rank + 1) / team.size; }
#define FOR_SHARE(i, team, count) \
  for (int64_t i = share_start(team, count); i < share_end(team, count); i++)

// ---- Steps and rows

typedef struct {
  int64_t rows, next_rows;  // the sequences that run at this step, and at the next
  int64_t first, last;      // the rows of this thread
  int64_t start;            // the first row in a buffer of all steps
  int64_t turn, next_turn;  // and in one of two steps
  int64_t kept, kept_next;  // and in a history, which is the former only in training
  int shares_products;      // whether the threads divide a product's columns, and not its rows
  int is_odd;
} Step;

INLINE int64_t rows_at(const Call *call, int64_t t) { return call->starts[t + 1] - call->starts[t]; }

// Returns the index, in an array of (time, batch), of a step's row.
INLINE int64_t place(const Call *call, int64_t t, int64_t r) {
  return t * call->batch + call->order[r];
}

// With few rows each, reading all `weights` would take the threads longer than waiting does.
APART Step begin_step(const Call *call, Team team, int64_t t, int64_t earlier, int64_t weights) {
  Step step = {.rows = rows_at(call, t), .next_rows = rows_at(call, t + 1), .is_odd = t % 2};
  if (earlier < 0 || rows_at(call, earlier) != step.rows) meet(team);  // rows change threads
  step.first = share_start(team, step.rows);
  step.last = share_end(team, step.rows);
  step.start = call->starts[t];
  step.turn = t % 2 * call->batch;
  step.next_turn = call->batch - step.turn;
  step.kept = call->trains ? step.start : step.turn;
  step.kept_next = call->trains ? call->starts[t + 1] : step.next_turn;
  const int64_t bytes = weights * sizeof(real), rows_each = step.rows / team.size;
  step.shares_products = bytes >= 1 << 17 && rows_each < (bytes >= 1 << 20 ? 24 : 3);
  return step;
}

INLINE void copy(real *to, const real *from, int64_t count) { memcpy(to, from, count * sizeof(real)); }
INLINE void zero(real *to, int64_t count) { memset(to, 0, count * sizeof(real)); }

APART void zero_padding(const Call *call, Team team, real *sequence, int64_t width) {
  FOR_SHARE(t, team, call->padded_steps)
    for (int64_t r = t < call->steps ? rows_at(call, t) : 0; r < call->batch; r++)
      zero(sequence + place(call, t, r) * width, width);
}

APART void take_steps(const Call *call, Team team, real *rows, int64_t stride,
                      const real *sequence, int64_t width) {
  FOR_SHARE(t, team, call->steps)
    for (int64_t r = 0; r < rows_at(call, t); r++)
      copy(rows + (call->starts[t] + r) * stride, sequence + place(call, t, r) * width, width);
}

APART void give_steps(const Call *call, Team team, real *sequence, const real *rows,
                      int64_t stride, int64_t width) {
  meet(team);
  zero_padding(call, team, sequence, width);
  FOR_SHARE(t, team, call->steps)
    for (int64_t r = 0; r < rows_at(call, t); r++)
      copy(sequence + place(call, t, r) * width, rows + (call->starts[t] + r) * stride, width);
}

APART void take_states(const Call *call, Team team, real *rows, int64_t stride,
                       const real *states, int64_t width) {
  FOR_SHARE(r, team, rows_at(call, 0))
    copy(rows + r * stride, states + call->order[r] * width, width);
}

// A sequence of no steps ends in the states that it was given.
APART void pass_empty_sequences(const Call *call, Team team, real *to, const real *from,
                                int64_t width) {
  for (int64_t r = rows_at(call, 0) + team.rank; r < call->batch; r += team.size)
    copy(to + call->order[r] * width, from + call->order[r] * width, width);
}

// Adds each thread's sum to the total, always in the same order, so that results repeat.
APART void add_in_turns(Team team, real *total, const real *own, int64_t width) {
  for (int turn = 0; turn < team.size; turn++) {
    meet(team);
    for (int64_t j = 0; j < width && turn == team.rank; j++) total[j] += own[j];
  }
}

// ---- Dropout. A mask is a hash of the seed and its place, so the backward loop draws it again.

typedef struct { uint32_t key, second_key, threshold; real scale; } Mask;

INLINE Mask draw_mask(const Call *call, int number, int64_t row) {
  uint64_t key = call->seed + ((uint64_t)row << 16 | number) * 0x9e3779b97f4a7c15u;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9u;
  key = (key ^ key >> 27) * 0x94d049bb133111ebu;
  key ^= key >> 31;
  const double *dropout = call->dropouts + 2 * number;
  return (Mask){(uint32_t)key, key >> 32, (uint32_t)(dropout[0] * 4294967296.0), dropout[1]};
}

INLINE real mask_value(Mask mask, uint32_t feature) {
  uint32_t x = (feature + mask.key) * 0x9e3779b1u;
  x = (x ^ x >> 16 ^ mask.second_key) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return choose((x ^ x >> 16) >= mask.threshold, mask.scale, 0);
}

// ---- Matrix products. The right matrix is packed into panels of PANEL columns. A tile of the
// result, of up to TILE_ROWS rows of one panel, stays in registers while it is summed.

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if defined(__AVX512F__) || defined(__aarch64__)
#define TILE_VECTORS 4  // these have 32 registers, and the others 16
#else
#define TILE_VECTORS 2
#endif
#define TILE_ROWS 6
#define CACHE_LINE 64
#define LANES (VECTOR_BYTES / (int)sizeof(real))
#define PANEL (TILE_VECTORS * LANES)
#define UNROLLED _Pragma("GCC unroll 8")

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

// A left matrix has the value of row r and column k at values[r * row_stride + k * depth_stride].
typedef struct { const real *values; int64_t row_stride, depth_stride; } Left;
// A right one is `depth` rows of a panel. `next` is the address of what to load meanwhile.
typedef struct { const real *values; int64_t depth; uintptr_t next; } Right;

INLINE Right part_of_panel(const real *values, int64_t depth, int64_t to_next) {
  return (Right){values, depth, (uintptr_t)values + to_next * sizeof(real)};
}

INLINE int64_t panels_of(int64_t columns) { return (columns + PANEL - 1) / PANEL; }

INLINE void tile_of(const int rows, real *result, int64_t stride, Left left, Right right, int adds) {
  vector sums[TILE_ROWS][TILE_VECTORS] = {0};
  UNROLLED for (int r = 0; r < rows; r++)
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
      __builtin_prefetch(result + r * stride + v * LANES, 1);
  for (int64_t k = 0; k < right.depth; k++) {
    const vector *row = (const vector *)(right.values + k * PANEL);
    // A low tile has no time to spare for loading the next panel.
    if (rows > 3) __builtin_prefetch((const void *)(right.next + k * CACHE_LINE), 0, 2);
    UNROLLED for (int r = 0; r < rows; r++) {
      const real value = left.values[r * left.row_stride + k * left.depth_stride];
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] += value * row[v];
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    vector *to = (vector *)(result + r * stride);
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
      if (adds) sums[r][v] += to[v];
      to[v] = sums[r][v];
    }
  }
}

APART void tile(int rows, real *result, int64_t stride, Left left, Right right, int adds) {
  switch (rows) {
    case 1: tile_of(1, result, stride, left, right, adds); break;
    case 2: tile_of(2, result, stride, left, right, adds); break;
    case 3: tile_of(3, result, stride, left, right, adds); break;
    case 4: tile_of(4, result, stride, left, right, adds); break;
    case 5: tile_of(5, result, stride, left, right, adds); break;
    default: tile_of(6, result, stride, left, right, adds);
  }
}

// Multiplies rows by a part of one panel, of which only the first `columns` may be real.
APART void multiply_panel(real *result, int64_t stride, Left left, int64_t rows, Right right,
                          int64_t columns, int adds) {
  const uintptr_t last_to_load = right.next + right.depth * (PANEL * sizeof(real) - CACHE_LINE);
  // Tiles of equal height, since a low one waits for memory.
  for (int64_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS; tiles; tiles--) {
    const int height = (rows + tiles - 1) / tiles;
    if (columns >= PANEL) {
      tile(height, result, stride, left, right, adds);
    } else {
      real whole[TILE_ROWS * PANEL] = {0};
      for (int r = 0; r < height && adds; r++) copy(whole + r * PANEL, result + r * stride, columns);
      tile(height, whole, PANEL, left, right, adds);
      for (int r = 0; r < height; r++) copy(result + r * stride, whole + r * PANEL, columns);
    }
    if (right.next < last_to_load) right.next += right.depth * CACHE_LINE;
    rows -= height;
    if (rows) result += height * stride, left.values += height * left.row_stride;
  }
}

// The threads divide either the rows or the panels. Going through the panels `backwards` at every
// other step starts with those that are still in the cache.
APART void multiply(Team team, int divides_panels, real *result, int64_t stride, const real *rows,
                    int64_t row_stride, int64_t count, const real *panels, int64_t inputs,
                    int64_t outputs, int adds, int backwards) {
  const Team alone = {0, 1};
  const Team by_rows = divides_panels ? alone : team, by_panels = divides_panels ? team : alone;
  const int64_t first = share_start(by_panels, panels_of(outputs));
  const int64_t last = share_end(by_panels, panels_of(outputs)), end = share_end(by_rows, count);
  for (int64_t r = share_start(by_rows, count); r < end; r += BLOCK_ROWS)
    for (int64_t k = 0; k < inputs; k += 2 * BLOCK_DEPTH)
      for (int64_t n = first; n < last; n++) {
        const int64_t column = (backwards ? first + last - 1 - n : n) * PANEL;
        const Left left = {rows + r * row_stride + k, row_stride, 1};
        const Right right =
            part_of_panel(panels + column * inputs + k * PANEL, least(2 * BLOCK_DEPTH, inputs - k),
                          (backwards ? -PANEL : PANEL) * inputs);
        multiply_panel(result + r * stride + column, stride, left, least(BLOCK_ROWS, end - r),
                       right, outputs - column, adds || k);
      }
}

INLINE void multiply_step(Team team, Step step, real *result, int64_t stride, const real *rows,
                          int64_t row_stride, const real *panels, int64_t inputs, int64_t outputs) {
  multiply(team, step.shares_products, result, stride, rows, row_stride, step.rows, panels, inputs,
           outputs, 0, step.is_odd);
}

INLINE void multiply_all(const Call *call, Team team, real *result, int64_t stride,
                         const real *rows, int64_t row_stride, const real *panels, int64_t inputs,
                         int64_t outputs, int adds) {
  const int64_t count = call->starts[call->steps];
  multiply(team, count < BLOCK_ROWS * team.size, result, stride, rows, row_stride, count, panels,
           inputs, outputs, adds, 0);
}

// Copies the first columns of `depth` rows into a panel, and fills it up with zeros.
APART void pack_columns(real *panel, const real *from, int64_t stride, int64_t depth,
                        int64_t columns) {
  if (columns < PANEL) zero(panel, depth * PANEL);
  for (int64_t k = 0; k < depth; k++) {
    if (columns < PANEL) copy(panel + k * PANEL, from + k * stride, columns);
    else copy(panel + k * PANEL, from + k * stride, PANEL);
  }
}

// Transposes a square of LANES rows. Interleaving its two halves does so in log2(LANES) rounds.
INLINE void transpose_square(real *to, const real *from, int64_t stride) {
  enum { HALF = LANES * LANES / 2 };
  _Alignas(64) real squares[2][2 * HALF];
  for (int r = 0; r < LANES; r++) ((vector *)squares[0])[r] = *(const vector *)(from + r * stride);
  int now = 0;
  UNROLLED for (int round = 1; round < LANES; round *= 2, now = !now)
    for (int j = 0; j < HALF; j++) {
      squares[!now][2 * j] = squares[now][j];
      squares[!now][2 * j + 1] = squares[now][HALF + j];
    }
  for (int r = 0; r < LANES; r++) *(vector *)(to + r * PANEL) = ((vector *)squares[now])[r];
}

// Makes a panel's columns of the first rows of a matrix that is `depth` wide.
APART void pack_rows(real *panel, const real *from, int64_t depth, int64_t rows) {
  if (rows < PANEL) zero(panel, depth * PANEL);
  for (int64_t r = 0; r < least(rows, PANEL); r += LANES) {
    int64_t k = 0;
    for (; r + LANES <= rows && k + LANES <= depth; k += LANES)
      transpose_square(panel + k * PANEL + r, from + r * depth + k, depth);
    for (int64_t row = r; row < least(r + LANES, rows); row++)
      for (int64_t j = k; j < depth; j++) panel[j * PANEL + row] = from[row * depth + j];
  }
}

APART void pack(Team team, real *panels, const real *weight, int64_t inputs, int64_t outputs,
                int is_transposed) {
  FOR_SHARE(n, team, panels_of(outputs)) {
    real *panel = panels + n * PANEL * inputs;
    if (is_transposed) pack_columns(panel, weight + n * PANEL, outputs, inputs, outputs - n * PANEL);
    else pack_rows(panel, weight + n * PANEL * inputs, inputs, outputs - n * PANEL);
  }
}

// A weight's gradient: result[i][j] is the sum, over the rows of all steps, of a[i] * b[j].
APART void sum_outer_products(const Call *call, Team team, real *result, const real *a,
                              int64_t a_stride, int64_t a_width, const real *b, int64_t b_stride,
                              int64_t b_width, real *blocks, int adds) {
  const int64_t count = call->starts[call->steps];
  const int64_t first = share_start(team, a_width), last = share_end(team, a_width);
  real *const a_block = blocks, *const b_panels = blocks + BLOCK_DEPTH * BLOCK_ROWS;
  if (adds) meet(team);
  else if (!count) zero(result + first * b_width, (last - first) * b_width);
  for (int64_t row = 0; row < count; row += BLOCK_DEPTH) {
    const int64_t depth = least(BLOCK_DEPTH, count - row);
    for (int64_t j = 0; j < b_width; j += PANEL)
      pack_columns(b_panels + j * depth, b + row * b_stride + j, b_stride, depth, b_width - j);
    for (int64_t i = first; i < last; i += BLOCK_ROWS) {
      const int64_t height = least(BLOCK_ROWS, last - i);
      for (int64_t k = 0; k < depth; k++)
        copy(a_block + k * BLOCK_ROWS, a + (row + k) * a_stride + i, height);
      for (int64_t j = 0; j < b_width; j += PANEL)
        multiply_panel(result + i * b_width + j, b_width, (Left){a_block, 1, BLOCK_ROWS}, height,
                       part_of_panel(b_panels + j * depth, depth, PANEL * depth), b_width - j,
                       adds || row);
    }
  }
}

// ---- The cell
