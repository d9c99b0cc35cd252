//! The matrix product against cuBLAS, which runs `cublasGemmStridedBatchedEx` with its default
//! algorithm. cuBLASLt is not tried. On a card, neither side packs an operand.

use anyhow::Result;
use inbounds::Gpu;
use testkit::cuda::cublas::{Cublas, Sizes};
use testkit::cuda::precision::Precision;

use super::search::Search;
use super::{Bench, Column, ROUNDED, STRICT};
use crate::product::{Product, linear, matmul};
use crate::timing::on_device;

const F32: Column =
    Column { label: "cuBLAS strict f32", precision: Precision::Strict, tolerance: STRICT };
const F16: Column = Column { label: "cuBLAS f16", precision: Precision::Half, tolerance: ROUNDED };

const PRODUCTS: [(&str, Product); 5] = [
    // DINOv2-small's MLP on one image, and its attention's weights times its values.
    ("linear 257×384 → 1536", linear(257, 384, 1536)),
    ("matmul 6×257×257 by 257×64", matmul(6, 257, 257, 64)),
    // ViT-B's MLP on 16 images.
    ("linear 3152×768 → 3072", linear(3152, 768, 3072)),
    // Faster R-CNN's box head.
    ("linear 512×12544 → 1024", linear(512, 12544, 1024)),
    ("matmul 4096×4096 by 4096×4096", matmul(1, 4096, 4096, 4096)),
];

impl Bench<'_> {
    pub(super) fn product_tables(&mut self) {
        let products = Vec::from_iter(PRODUCTS.iter().filter(|(name, _)| crate::selected(name)));
        if products.is_empty() {
            return;
        }
        let cublas = match Cublas::open(self.device) {
            Ok(cublas) => cublas,
            Err(reason) => return println!("\nThe matrix product is left out: {reason:#}."),
        };
        println!("\ncuBLAS's version is {}.", cublas.version);
        for (subject, gpu, column) in [("WGSL", self.gpu, F32), (super::HALF, self.half, F16)] {
            self.report.start(subject, &[column.label]);
            for (name, product) in &products {
                self.attempt(name, |bench, work| {
                    bench.product_row(work, gpu, *product, &cublas, column)
                });
            }
            self.report.end();
        }
    }

    fn product_row(
        &mut self,
        work: &str,
        gpu: &Gpu,
        product @ Product { batch, rows, depth, columns, is_linear }: Product,
        cublas: &Cublas<'_>,
        column: Column,
    ) -> Result<()> {
        let sizes = Sizes { batch, rows, depth, columns, transposed: is_linear };
        let [a, b] = product.operands(gpu)?;
        let run = || product.run(&a, &b);
        let want = run()?.to_vec()?;
        let mut search = Search::new(self.device, &want, column.tolerance);
        let theirs = cublas.product(sizes, [&a.to_vec()?, &b.to_vec()?], column.precision);
        search.offer("default algorithm".into(), theirs);
        self.report.row(self.device, work, on_device(gpu, run), vec![search])
    }
}
