//! Max pooling.

use super::simd::MAX_LANES;
use super::{Buffer, Cpu, rows, threads};
use crate::{Pool, Result, Window};

pub fn forward(cpu: &Cpu, pool: &Pool, x: &[f32]) -> Result<[Buffer; 2]> {
    let window = &pool.window;
    if window.kernel == window.input && window.padding == [0; 2] {
        return rows::maximum(cpu, window.input_size(), x);
    }
    let ([height, width], [above, before]) = (window.input, window.padding);
    let (size, pitch) = (window.output_size(), width + 2 * before);
    let [mut y, mut winners] = cpu.store.buffers([pool.planes * size; 2])?;
    let cost = window.input_size() + size * window.taps();
    threads::fill([&mut y, &mut winners], size, cost, |planes, [y, winners]| {
        // Padded with −∞, which is never chosen, and long enough for a last vector's idle lanes.
        let mut padded = cpu
            .store
            .buffer((height + 2 * above) * pitch + MAX_LANES * window.stride[1].min(pitch))?;
        padded.fill(f32::NEG_INFINITY);
        let planes = x[planes.start * window.input_size()..].chunks_exact(window.input_size());
        for (plane, results) in planes.zip(y.chunks_mut(size).zip(winners.chunks_mut(size))) {
            let inside = padded[above * pitch + before..].chunks_mut(pitch);
            for (copy, row) in inside.zip(plane.chunks_exact(width)) {
                copy[..width].copy_from_slice(row);
            }
            cpu.level.enable(
                #[inline(always)]
                || match window.stride[1] {
                    // A stride that the compiler knows becomes a shuffle.
                    1 => pool_plane(window, 1, &padded, results),
                    2 => pool_plane(window, 2, &padded, results),
                    stride => pool_plane(window, stride.min(pitch), &padded, results),
                },
            );
        }
        Ok(())
    })?;
    Ok([y, winners])
}

#[inline(always)]
fn pool_plane(window: &Window, stride: usize, padded: &[f32], results: (&mut [f32], &mut [f32])) {
    let ([height, width], [tall, wide]) = (window.output(), window.kernel);
    let pitch = window.input[1] + 2 * window.padding[1];
    for row in 0..height {
        let top = row * window.stride[0];
        for column in (0..width).step_by(MAX_LANES) {
            // Where nothing is larger than −∞, the index is that of the first tap outside the
            // padding.
            let mut best = [f32::NEG_INFINITY; MAX_LANES];
            let mut winners = [(window.padding[0].saturating_sub(top) * wide) as f32; MAX_LANES];
            if column * stride < window.padding[1] {
                for (lane, winner) in winners.iter_mut().enumerate() {
                    let skipped = window.padding[1].saturating_sub((column + lane) * stride);
                    *winner += skipped as u32 as f32;
                }
            }
            for down in 0..tall {
                for across in 0..wide {
                    let start = (top + down) * pitch + column * stride + across;
                    let values = &padded[start..][..MAX_LANES * stride];
                    let tap = (down * wide + across) as u32 as f32;
                    for lane in 0..MAX_LANES {
                        let value = values[lane * stride];
                        let wins = (value > best[lane]) | value.is_nan();
                        best[lane] = if wins { value } else { best[lane] };
                        winners[lane] = if wins { tap } else { winners[lane] };
                    }
                }
            }
            let (at, count) = (row * width + column, width - column);
            for (output, lanes) in [(&mut *results.0, best), (&mut *results.1, winners)] {
                match output[at..].first_chunk_mut() {
                    // Idle lanes spill into the next rows, which are written later.
                    Some(whole) => *whole = lanes,
                    None => output[at..][..count].copy_from_slice(&lanes[..count]),
                }
            }
        }
    }
}

/// Deterministic because one thread adds all of a plane's gradients, in the outputs' order.
pub fn backward(cpu: &Cpu, pool: &Pool, dy: &[f32], winners: &[f32]) -> Result<Buffer> {
    let window = &pool.window;
    let ([height, width], size) = (window.input, window.output_size());
    let taps: Vec<[usize; 2]> =
        (0..window.taps()).map(|tap| [tap / window.kernel[1], tap % window.kernel[1]]).collect();
    let mut dx = cpu.store.buffer(pool.planes * height * width)?;
    threads::fill([&mut dx], height * width, height * width + 8 * size, |planes, [dx]| {
        let (columns, stride, padding) = (window.output()[1], window.stride, window.padding);
        for (plane, dx) in planes.zip(dx.chunks_exact_mut(height * width)) {
            dx.fill(0.0);
            let rows = |values| <[f32]>::chunks_exact(values, columns);
            let own = plane * size..(plane + 1) * size;
            for (row, (dy, winners)) in rows(&dy[own.clone()]).zip(rows(&winners[own])).enumerate()
            {
                for (column, (gradient, &tap)) in dy.iter().zip(winners).enumerate() {
                    let Some([down, across]) = taps.get(tap as u32 as usize) else { continue };
                    let y = (row * stride[0] + down).wrapping_sub(padding[0]);
                    let x = (column * stride[1] + across).wrapping_sub(padding[1]);
                    if y < height && x < width {
                        dx[y * width + x] += gradient;
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(dx)
}
