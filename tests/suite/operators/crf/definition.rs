//! The permutohedral filter and the mean field, as the papers define them, in f64.

use std::collections::HashMap;

use inbounds::ops::{self, CrfKernel, CrfNormalization, DenseCrf, MeanField};
use inbounds::{Result, Tensor};

use crate::support::{Array, Random, indices};

/// Values by pixel and then by label, or a matrix by row and then by column.
type Rows = Vec<Vec<f64>>;

/// The keys and weights of the simplex around one point.
fn simplex(features: &[f64]) -> Vec<(Vec<i64>, f64)> {
    let (d, n) = (features.len(), features.len() as i64 + 1);
    let scale = |i: usize| n as f64 * (2.0 / (3 * (i + 1) * (i + 2)) as f64).sqrt();
    // On a fine grid the sums below are exact, so that a true tie is not broken by their rounding.
    let snap = |value: f64| (value * 2f64.powi(36)).round() / 2f64.powi(36);
    let g: Vec<_> = features.iter().enumerate().map(|(i, f)| snap(f * scale(i))).collect();
    let elevate = |j: usize| g[j..].iter().sum::<f64>() - j as f64 * g[j.max(1) - 1];
    let e: Vec<_> = (0..=d).map(elevate).collect();
    let mut r: Vec<_> = e.iter().map(|e| (e / n as f64 - 0.5).ceil() as i64 * n).collect();

    let mut falling: Vec<_> = (0..=d).collect();
    let rest = |j: usize| e[j] - r[j] as f64;
    falling.sort_by(|&a, &b| rest(b).partial_cmp(&rest(a)).unwrap());
    let (excess, mut rank, mut b) = (r.iter().sum::<i64>() / n, vec![0; d + 1], vec![0.0; d + 2]);
    for (place, j) in falling.into_iter().enumerate() {
        rank[j] = (place as i64 + excess).rem_euclid(n) as usize;
        r[j] += rank[j] as i64 - (place as i64 + excess);
        let t = (e[j] - r[j] as f64) / n as f64;
        b[d - rank[j]] += t;
        b[d - rank[j] + 1] -= t;
    }
    b[0] += 1.0 + b[d + 1];
    let key =
        |k: usize| (0..=d).map(|j| r[j] + k as i64 - n * i64::from(rank[j] > d - k)).collect();
    (0..=d).map(|k| (key(k), b[k])).collect()
}

fn add_scaled(sum: &mut [f64], factor: f64, row: &[f64]) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

struct Lattice {
    /// Each pixel's vertices and their weights.
    corners: Vec<Vec<(usize, f64)>>,
    /// By axis and then by vertex, the neighbours that exist.
    neighbours: Vec<Vec<Vec<usize>>>,
    totals: Rows,
}

impl Lattice {
    fn new(points: impl Iterator<Item = Vec<f64>>) -> Self {
        Self::with_origin(points, false)
    }

    /// With `has_origin`, the vertices around the origin exist too.
    fn with_origin(points: impl Iterator<Item = Vec<f64>>, has_origin: bool) -> Self {
        let mut table: HashMap<Vec<i64>, usize> = HashMap::new();
        let mut number = |(key, weight)| {
            let next = table.len();
            (*table.entry(key).or_insert(next), weight)
        };
        let corners: Vec<Vec<_>> =
            points.map(|point| simplex(&point).into_iter().map(&mut number).collect()).collect();
        let n = corners[0].len();
        if has_origin {
            simplex(&vec![0.0; n - 1]).into_iter().for_each(|corner| _ = number(corner));
        }
        let mut neighbours = vec![vec![Vec::new(); table.len()]; n];
        for (key, &vertex) in &table {
            for [axis, side] in indices([n, 2]) {
                let step = |j| [1, -1][side] * if j == axis { n as i64 - 1 } else { -1 };
                let beside: Vec<_> = (0..n).map(|j| key[j] + step(j)).collect();
                neighbours[axis][vertex].extend(table.get(&beside));
            }
        }
        let lattice = Self { corners, neighbours, totals: Vec::new() };
        Self { totals: lattice.filter(&vec![vec![1.0]; lattice.corners.len()], false), ..lattice }
    }

    fn filter(&self, input: &Rows, transposed: bool) -> Rows {
        let (zeros, axes) = (vec![0.0; input[0].len()], self.neighbours.len());
        let mut values = vec![zeros.clone(); self.neighbours[0].len()];
        for (corners, row) in self.corners.iter().zip(input) {
            corners
                .iter()
                .for_each(|&(vertex, weight)| add_scaled(&mut values[vertex], weight, row));
        }
        for axis in (0..axes).map(|axis| if transposed { axes - 1 - axis } else { axis }) {
            let before = values.clone();
            for (value, beside) in values.iter_mut().zip(&self.neighbours[axis]) {
                beside.iter().for_each(|&other| add_scaled(value, 0.5, &before[other]));
            }
        }
        let mut output = vec![zeros; input.len()];
        for (corners, row) in self.corners.iter().zip(&mut output) {
            corners.iter().for_each(|&(vertex, weight)| add_scaled(row, weight, &values[vertex]));
        }
        output
    }

    fn normalised(&self, rows: Rows) -> Rows {
        self.divided(rows, 1.0)
    }

    /// Each row, over this `power` of its total.
    fn divided(&self, mut rows: Rows, power: f64) -> Rows {
        for (row, total) in rows.iter_mut().zip(&self.totals) {
            row.iter_mut().for_each(|value| *value /= total[0].powf(power));
        }
        rows
    }
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let largest = row.iter().copied().fold(f64::MIN, f64::max);
    let sum: f64 = row.iter().map(|value| (value - largest).exp()).sum();
    row.iter().map(|value| (value - largest).exp() / sum).collect()
}

/// Each row, times `matrix` or its transpose from the left.
fn multiplied(matrix: &Array, transposed: bool, rows: &Rows) -> Rows {
    let lines: Vec<_> = matrix.values.chunks(matrix.shape[0]).collect();
    let product = |row: &Vec<f64>| {
        if !transposed {
            return lines.iter().map(|line| dot(line, row)).collect();
        }
        let mut sum = vec![0.0; row.len()];
        lines.iter().zip(row).for_each(|(line, &factor)| add_scaled(&mut sum, factor, line));
        sum
    };
    rows.iter().map(product).collect()
}

fn sum_of(mut a: Rows, factor: f64, b: &Rows) -> Rows {
    a.iter_mut().zip(b).for_each(|(a, b)| add_scaled(a, factor, b));
    a
}

fn subtract_outer_products(matrix: &mut Array, left: &Rows, right: &Rows) {
    for (left, right) in left.iter().zip(right) {
        let lines = matrix.values.chunks_mut(right.len());
        lines.zip(left).for_each(|(line, factor)| add_scaled(line, -factor, right));
    }
}

fn rows_of(planes: &Array, n: usize) -> Rows {
    let [_, labels, height, width] = planes.dims();
    indices([height, width])
        .map(|[y, x]| (0..labels).map(|l| planes[[n, l, y, x]]).collect())
        .collect()
}

fn set_rows(planes: &mut Array, n: usize, rows: &Rows) {
    let [_, labels, height, width] = planes.dims();
    indices([labels, height, width])
        .for_each(|[l, y, x]| planes[[n, l, y, x]] = rows[y * width + x][l]);
}

pub fn diagonal(labels: usize, value: f64) -> Array {
    let values = indices([labels, labels]).map(|[i, j]| if i == j { value } else { 0.0 });
    Array::new([labels, labels], values.collect())
}

/// Two regions with a slanted edge, a gradient and some grain.
pub fn photo(random: &mut Random, [batch, height, width]: [usize; 3]) -> Array {
    let colour = |[n, channel, y, x]: [usize; 4]| {
        let region = usize::from(3 * x + y > 2 * width);
        (20 + 70 * ((region + channel + n) % 3) + 40 * y / height + random.pick(0..12)) as f64
    };
    let shape = [batch, 3, height, width];
    Array::new(shape, indices(shape).map(colour).collect())
}

/// The logits, both weights, the compatibility, the image and the output's gradient.
pub type Inputs = [Array; 6];

/// Random logits and full matrices for `image`.
pub fn inputs_for(random: &mut Random, image: Array, labels: usize) -> Inputs {
    let [batch, _, height, width] = image.dims();
    let [logits, upstream] = [(); 2].map(|()| random.array([batch, labels, height, width]));
    let [spatial, bilateral, compatibility] = [1.0, 2.0, -1.0].map(|value| {
        let spread = 0.5 / (labels as f64).sqrt();
        let near = |exact: f64, noise: f64| f64::from((exact + spread * noise) as f32);
        diagonal(labels, value).zip(&random.array([labels, labels]), near)
    });
    [logits.map(|value| 2.0 * value), spatial, bilateral, compatibility, image, upstream]
}

#[derive(Clone, Copy, Debug)]
pub struct Crf {
    pub iterations: usize,
    /// Alpha, beta and gamma.
    pub thetas: [f64; 3],
}

impl Crf {
    pub fn options(self) -> DenseCrf {
        let [alpha, beta, gamma] = self.thetas;
        let options = DenseCrf::new().iterations(self.iterations);
        options.theta_alpha(alpha).theta_beta(beta).theta_gamma(gamma)
    }

    /// The operator, on tensors in the order of [`Inputs`].
    pub fn apply(self, t: &[Tensor]) -> Result<Tensor> {
        ops::dense_crf(&t[0], &t[4], &t[1], &t[2], &t[3], self.options())
    }

    fn lattices(self, image: &Array, n: usize) -> [Lattice; 2] {
        let ([alpha, beta, gamma], [_, _, height, width]) = (self.thetas, image.dims());
        let place = |[y, x]: [usize; 2], theta: f64| vec![x as f64 / theta, y as f64 / theta];
        let colour = |[y, x]: [usize; 2]| (0..3).map(|c| image[[n, c, y, x]] / beta).collect();
        [
            Lattice::new(indices([height, width]).map(|at| place(at, gamma))),
            Lattice::new(
                indices([height, width]).map(|at| [place(at, alpha), colour(at)].concat()),
            ),
        ]
    }

    /// The output, and then the four gradients if `inputs` has the output's.
    pub fn define(self, inputs: &[Array]) -> Vec<Array> {
        let (logits, weights, compatibility) = (&inputs[0], &inputs[1..3], &inputs[3]);
        let mut output = logits.clone();
        let mut gradients: Vec<_> = inputs[..4].iter().map(|a| Array::zeros(&a.shape)).collect();
        for n in (0..logits.shape[0]).filter(|_| !logits.values.is_empty()) {
            let (lattices, unary) = (self.lattices(&inputs[4], n), rows_of(logits, n));
            let (mut z, mut steps) = (unary.clone(), Vec::new());
            for _ in 0..self.iterations {
                let q: Rows = z.iter().map(|row| softmax(row)).collect();
                let f = lattices.each_ref().map(|k| k.normalised(k.filter(&q, false)));
                let [spatial, bilateral] = [0, 1].map(|i| multiplied(&weights[i], false, &f[i]));
                let message = sum_of(spatial, 1.0, &bilateral);
                z = sum_of(unary.clone(), -1.0, &multiplied(compatibility, false, &message));
                steps.extend(inputs.get(5).map(|_| (q, f, message)));
            }
            set_rows(&mut output, n, &z);

            let Some(upstream) = inputs.get(5) else { continue };
            let (mut dz, mut total) = (rows_of(upstream, n), rows_of(upstream, n));
            for (q, f, message) in steps.into_iter().rev() {
                subtract_outer_products(&mut gradients[3], &dz, &message);
                let penalty = multiplied(compatibility, true, &dz);
                dz.iter_mut().for_each(|row| row.fill(0.0));
                for (i, k) in lattices.iter().enumerate() {
                    subtract_outer_products(&mut gradients[1 + i], &penalty, &f[i]);
                    let back = k.normalised(multiplied(&weights[i], true, &penalty));
                    dz = sum_of(dz, -1.0, &k.filter(&back, true));
                }
                for (row, q) in dz.iter_mut().zip(&q) {
                    let mean = dot(row, q);
                    row.iter_mut().zip(q).for_each(|(value, q)| *value = q * (*value - mean));
                }
                total = sum_of(total, 1.0, &dz);
            }
            set_rows(&mut gradients[0], n, &total);
        }
        [output].into_iter().chain(gradients.into_iter().filter(|_| inputs.len() > 5)).collect()
    }

    /// The labels and the probabilities, where each label supports only itself.
    pub fn define_refined(self, logits: &Array, image: &Array, weights: [f64; 2]) -> [Array; 2] {
        let [batch, labels, height, width] = logits.dims();
        let [spatial, bilateral, compatibility] =
            [weights[0], weights[1], -1.0].map(|value| diagonal(labels, value));
        let inputs = [logits.clone(), spatial, bilateral, compatibility, image.clone()];
        let (mut planes, mut best) = (self.define(&inputs).remove(0), Vec::new());
        for n in 0..batch {
            let rows: Rows = rows_of(&planes, n).iter().map(|row| softmax(row)).collect();
            let first_largest =
                |row: &Vec<f64>| (0..labels).min_by(|&a, &b| row[b].total_cmp(&row[a]));
            best.extend(rows.iter().map(|row| first_largest(row).unwrap() as f64));
            set_rows(&mut planes, n, &rows);
        }
        [Array::new([batch, height, width], best), planes]
    }
}

/// One kernel of a [`General`] CRF.
#[derive(Clone)]
pub struct Term {
    /// The thetas of the column and the row.
    pub place: Option<[f64; 2]>,
    pub features: Array,
    pub thetas: Vec<f64>,
    pub normalization: CrfNormalization,
    /// Without one, it takes the next matrix among the inputs.
    pub weight: Option<f64>,
    pub like_pydensecrf: bool,
}

impl Term {
    fn lattice(&self, n: usize) -> Lattice {
        let [_, _, height, width] = self.features.dims();
        let points = indices([height, width]).map(|[y, x]| {
            let place = self.place.iter().flat_map(|own| [x as f64 / own[0], y as f64 / own[1]]);
            let channel = |(c, theta)| self.features[[n, c, y, x]] / theta;
            place.chain(self.thetas.iter().enumerate().map(channel)).collect()
        });
        Lattice::with_origin(points, self.like_pydensecrf && height * width % 4 != 0)
    }

    fn filter(&self, lattice: &Lattice, rows: &Rows) -> Rows {
        let features = lattice.neighbours.len() as i32 - 1;
        let (before, after, gain) = match self.normalization {
            CrfNormalization::None => (0.0, 0.0, 1.0 / (1.0 + 2f64.powi(-features))),
            CrfNormalization::Before => (1.0, 0.0, 1.0),
            CrfNormalization::After => (0.0, 1.0, 1.0),
            CrfNormalization::Symmetric => (0.5, 0.5, 1.0),
            other => panic!("{other:?} has no definition"),
        };
        let filtered = lattice.filter(&lattice.divided(rows.clone(), before), false);
        let scaled = |row: Vec<f64>| row.into_iter().map(|value| gain * value).collect();
        lattice.divided(filtered, after).into_iter().map(scaled).collect()
    }

    pub fn kernel(&self, features: &Tensor) -> CrfKernel {
        let kernel = match self.place {
            Some([x, y]) if self.thetas.is_empty() => CrfKernel::spatial(x, y),
            Some([x, y]) => CrfKernel::bilateral(x, y, features, &self.thetas),
            None => CrfKernel::features(features, &self.thetas),
        };
        kernel.normalization(self.normalization).like_pydensecrf(self.like_pydensecrf)
    }
}

/// A CRF of any kernels. Its inputs are the logits, and then the matrices.
pub struct General {
    pub terms: Vec<Term>,
    pub iterations: usize,
}

impl General {
    pub fn build(&self, inputs: &[Tensor]) -> Result<MeanField> {
        let (gpu, mut matrices) = (inputs[0].gpu(), inputs[1..].iter());
        let kernels = self.terms.iter().map(|term| {
            let kernel = term.kernel(&term.features.upload(gpu));
            match term.weight {
                Some(weight) => kernel.weight(weight),
                None => kernel.compatibility(matrices.next().unwrap()),
            }
        });
        MeanField::new(gpu, inputs[0].shape(), &kernels.collect::<Vec<_>>())
    }

    pub fn apply(&self, inputs: &[Tensor]) -> Result<Tensor> {
        self.build(inputs)?.infer(&inputs[0], self.iterations)
    }

    /// `work` is given each image's rows of the first input, and the function for its messages.
    fn each_image(
        &self,
        inputs: &[Array],
        work: impl Fn(Rows, &dyn Fn(&Rows) -> Rows) -> Rows,
    ) -> Array {
        let (mut output, labels) = (inputs[0].clone(), inputs[0].shape[1]);
        for n in (0..output.shape[0]).filter(|_| !inputs[0].values.is_empty()) {
            let lattices: Vec<_> = self.terms.iter().map(|term| term.lattice(n)).collect();
            let messages = |q: &Rows| {
                let (mut sum, mut matrices) =
                    (vec![vec![0.0; labels]; q.len()], inputs[1..].iter());
                for (term, lattice) in self.terms.iter().zip(&lattices) {
                    let filtered = term.filter(lattice, q);
                    sum = match term.weight {
                        Some(weight) => sum_of(sum, weight, &filtered),
                        None => sum_of(
                            sum,
                            -1.0,
                            &multiplied(matrices.next().unwrap(), false, &filtered),
                        ),
                    };
                }
                sum
            };
            set_rows(&mut output, n, &work(rows_of(&inputs[0], n), &messages));
        }
        output
    }

    pub fn define(&self, inputs: &[Array]) -> Array {
        self.each_image(inputs, |unary, messages| {
            (0..self.iterations).fold(unary.clone(), |z, _| {
                sum_of(messages(&z.iter().map(|row| softmax(row)).collect()), 1.0, &unary)
            })
        })
    }

    /// Where the first input stands for the probabilities.
    pub fn define_messages(&self, inputs: &[Array]) -> Array {
        self.each_image(inputs, |q, messages| messages(&q))
    }
}
