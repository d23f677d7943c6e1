//! Makes a file into an image that every provider accepts. One size serves them all, because a
//! conversation can move from one provider to another.

use std::io::Cursor;

use cordis_sdk::{Error, Result, fail};
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder, imageops::FilterType, metadata::Orientation,
};

use crate::container::{bare_png, is_whole_jpeg};

/// Anthropic refuses a longer side once a request has many images.
const MAX_SIDE: u32 = 2000;
/// In base64 this is under Groq's limit of 4 MB, which is the lowest.
pub const MAX_BYTES: usize = 2_900_000;
/// The most pixels that are decoded, which bounds the memory that a small file can take.
const MAX_PIXELS: u64 = 64_000_000;
const JPEG_QUALITY: u8 = 85;

pub struct Fitted {
    pub bytes: Vec<u8>,
    pub media_type: &'static str,
    pub width: u32,
    pub height: u32,
}

impl Fitted {
    fn new(bytes: Vec<u8>, format: ImageFormat, image: &DynamicImage) -> Self {
        Self {
            bytes,
            media_type: format.to_mime_type(),
            width: image.width(),
            height: image.height(),
        }
    }
}

/// The result has no metadata, such as where a photo was taken. A PNG that is upright and small
/// enough is otherwise unchanged. Of an animation, the first frame is taken.
pub fn fit(bytes: Vec<u8>) -> Result<Fitted> {
    let Some(format) = image::guess_format(&bytes).ok().filter(ImageFormat::reading_enabled) else {
        fail!("it is not a PNG, JPEG, GIF or WebP image. Convert it to one of those");
    };
    if format == ImageFormat::Jpeg && !is_whole_jpeg(&bytes) {
        fail!("the image cannot be read: the file is cut short");
    }
    let damaged = |error| Error::Failed(format!("the image cannot be read: {error}"));
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(Limits::default());
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        fail!(
            "the image has {width}x{height} pixels, and the limit is {} million. Scale it down",
            MAX_PIXELS / 1_000_000
        );
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    let is_small = width.max(height) <= MAX_SIDE;
    if (format, orientation) == (ImageFormat::Png, Orientation::NoTransforms)
        && is_small
        && let Some(bare) = bare_png(&bytes).filter(|bare| bare.len() <= MAX_BYTES)
    {
        return Ok(Fitted::new(bare, format, &image));
    }
    if !is_small {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);
    encode(image, format == ImageFormat::Jpeg).map_err(damaged)
}

/// Text and lines stay sharp in a PNG, so JPEG is only for photos and for what would be too large.
fn encode(mut image: DynamicImage, is_photo: bool) -> ImageResult<Fitted> {
    let mut bytes = Vec::new();
    if !is_photo {
        image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Fitted::new(bytes, ImageFormat::Png, &image));
        }
    }
    loop {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&on_white(&image))?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Fitted::new(bytes, ImageFormat::Jpeg, &image));
        }
        image = image.resize(image.width() * 3 / 4, image.height() * 3 / 4, FilterType::Triangle);
    }
}

/// JPEG has no transparency, and dark text on a transparent ground would otherwise vanish.
fn on_white(image: &DynamicImage) -> RgbImage {
    let pixels = image.to_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = pixels[(x, y)].0;
        Rgb([red, green, blue]
            .map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8))
    })
}

#[cfg(test)]
mod tests {
    use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};

    use super::*;

    fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Vec::new();
        image.into().write_to(Cursor::new(&mut bytes), format).unwrap();
        bytes
    }

    fn shape(bytes: Vec<u8>) -> (&'static str, u32, u32) {
        let Fitted { bytes, media_type, width, height } = fit(bytes).unwrap();
        let stored = image::load_from_memory(&bytes).unwrap();
        assert!(bytes.len() <= MAX_BYTES && (stored.width(), stored.height()) == (width, height));
        (media_type, width, height)
    }

    #[test]
    fn a_small_png_is_kept_byte_for_byte() {
        let png = file(RgbImage::new(3, 2), ImageFormat::Png);
        assert_eq!(fit(png.clone()).unwrap().bytes, png);
    }

    /// A file whose Exif data has a place, and the end marker of a thumbnail.
    fn with_metadata(format: ImageFormat) -> Vec<u8> {
        fn write(mut encoder: impl ImageEncoder) {
            encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\0 at home \xff\xd9".into()).unwrap();
            let image = RgbImage::from_fn(300, 200, |x, y| Rgb([x as u8, y as u8, (x * y) as u8]));
            encoder.write_image(&image, 300, 200, ExtendedColorType::Rgb8).unwrap();
        }
        let mut bytes = Vec::new();
        match format {
            ImageFormat::Png => write(PngEncoder::new(&mut bytes)),
            _ => write(JpegEncoder::new(&mut bytes)),
        }
        bytes
    }

    #[test]
    fn metadata_and_whatever_follows_the_picture_are_removed() {
        let places = |bytes: &[u8]| bytes.windows(7).filter(|text| text == b"at home").count();
        for format in [ImageFormat::Png, ImageFormat::Jpeg] {
            let file = [with_metadata(format), b"at home".into()].concat();
            assert_eq!(places(&file), 2);
            assert_eq!(places(&fit(file.clone()).unwrap().bytes), 0);
            assert_eq!(shape(file), (format.to_mime_type(), 300, 200));
        }
    }

    #[test]
    fn a_large_image_keeps_its_proportions_and_a_rare_format_becomes_png() {
        assert_eq!(
            shape(file(RgbImage::new(4000, 100), ImageFormat::Jpeg)),
            ("image/jpeg", 2000, 50)
        );
        assert_eq!(shape(file(RgbImage::new(1, 9000), ImageFormat::Png)), ("image/png", 1, 2000));
        assert_eq!(shape(file(RgbImage::new(3, 2), ImageFormat::WebP)), ("image/png", 3, 2));
    }

    #[test]
    fn noise_that_is_too_large_as_png_becomes_jpeg() {
        let noise = RgbImage::from_fn(1200, 1200, |x, y| {
            let hash = (u64::from(x * 1200 + y).wrapping_mul(0x9e37_79b9_7f4a_7c15))
                .rotate_left(29)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9);
            Rgb([40, 48, 56].map(|shift| (hash >> shift) as u8))
        });
        assert_eq!(shape(file(noise, ImageFormat::Png)), ("image/jpeg", 1200, 1200));
    }

    #[test]
    fn a_file_that_is_cut_short_or_no_image_is_refused() {
        let why = |bytes: &[u8]| fit(bytes.into()).err().unwrap().message().to_owned();
        for file in [ImageFormat::Png, ImageFormat::Jpeg].map(with_metadata) {
            assert!(why(&file[..file.len() / 2]).contains("cannot be read"));
        }
        assert!(why(b"<svg/>").contains("not a PNG"));
    }
}
