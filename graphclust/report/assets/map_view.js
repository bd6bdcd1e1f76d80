// The map's viewport: the transform from data to pixels, and panning and zooming by pointer, touch and keyboard.

const ZOOM_STEP = 1.6;
const PAN_STEP_PIXELS = 60;
const MAX_CLICK_PIXELS = 5;

class Viewport {
  /** handlers: onChange(), onSelect(x, y), onHover(x, y) in pixels, and onReset(). */
  constructor(canvas, handlers) {
    Object.assign(this, { canvas, handlers, centerX: 0, centerY: 0, scaleX: 1, scaleY: 1 });
    this.listenToPointer();
    this.listenToPinch();
    this.listenToKeyboard();
    getElement("zoom-in").onclick = () => this.zoom(ZOOM_STEP);
    getElement("zoom-out").onclick = () => this.zoom(1 / ZOOM_STEP);
    getElement("zoom-reset").onclick = handlers.onReset;
  }

  measure() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
  }

  toPixelX(x) {
    return this.width / 2 + (x - this.centerX) * this.scaleX;
  }
  toPixelY(y) {
    return this.height / 2 - (y - this.centerY) * this.scaleY;
  }
  toDataX(pixel) {
    return this.centerX + (pixel - this.width / 2) / this.scaleX;
  }
  toDataY(pixel) {
    return this.centerY - (pixel - this.height / 2) / this.scaleY;
  }

  /** Return whether a pixel lies in the viewport, extended by `margin`. */
  contains(x, y, margin = 0) {
    return x >= -margin && x <= this.width + margin && y >= -margin && y <= this.height + margin;
  }

  /** Show all of bounds = [minX, minY, maxX, maxY], with padding in pixels. */
  fitBounds([minX, minY, maxX, maxY], isToScale, [paddingX, paddingY]) {
    this.scaleX = (this.width - 2 * paddingX) / (maxX - minX || 1);
    this.scaleY = (this.height - 2 * paddingY) / (maxY - minY || 1);
    if (isToScale) this.scaleX = this.scaleY = Math.min(this.scaleX, this.scaleY);
    Object.assign(this, { fullScaleX: this.scaleX, fullScaleY: this.scaleY });
    this.moveTo((minX + maxX) / 2, (minY + maxY) / 2, 1);
  }

  get magnification() {
    return this.scaleX / this.fullScaleX;
  }

  moveTo(centerX, centerY, magnification = this.magnification) {
    Object.assign(this, {
      centerX,
      centerY,
      scaleX: this.fullScaleX * magnification,
      scaleY: this.fullScaleY * magnification,
    });
    this.handlers.onChange();
  }

  pan(offsetX, offsetY) {
    this.moveTo(this.centerX - offsetX / this.scaleX, this.centerY + offsetY / this.scaleY);
  }

  /** Zoom by `factor`, keeping the pixel (x, y) fixed. */
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const [dataX, dataY] = [this.toDataX(x), this.toDataY(y)];
    this.moveTo(dataX, dataY, Math.min(Math.max(this.magnification * factor, 0.5), 1e5));
    this.pan(x - this.width / 2, y - this.height / 2);
  }

  listenToPointer() {
    const { canvas, handlers } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = event.isPrimary && event.button === 0 ? { x: event.offsetX, y: event.offsetY, distance: 0 } : null;
      if (drag) canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = ({ offsetX: x, offsetY: y, pointerType }) => {
      if (!drag) return pointerType === "mouse" && handlers.onHover(x, y);
      const distance = drag.distance + Math.hypot(x - drag.x, y - drag.y);
      this.pan(x - drag.x, pointerType === "touch" ? 0 : y - drag.y); // a vertical swipe scrolls the page
      drag = { x, y, distance };
    };
    canvas.onpointerup = (event) => {
      if (drag?.distance < MAX_CLICK_PIXELS) handlers.onSelect(event.offsetX, event.offsetY);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => handlers.onHover(NaN, NaN);
    const onWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // the plain wheel scrolls the page
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-50, Math.min(event.deltaY, 50)) / 120), event.offsetX, event.offsetY);
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }

  listenToPinch() {
    let previous = null;
    const onTouch = (event) => {
      if (event.touches.length !== 2) return (previous = null);
      if (event.cancelable) event.preventDefault();
      const [a, b] = event.touches;
      const { left, top } = this.canvas.getBoundingClientRect();
      const [x, y] = [(a.clientX + b.clientX) / 2 - left, (a.clientY + b.clientY) / 2 - top];
      const distance = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
      if (previous && event.type === "touchmove") {
        this.pan(x - previous.x, y - previous.y);
        this.zoom(distance / previous.distance, x, y);
      }
      previous = { x, y, distance };
    };
    for (const type of ["touchstart", "touchmove"]) this.canvas.addEventListener(type, onTouch, { passive: false });
  }

  listenToKeyboard() {
    const actions = {
      ArrowLeft: () => this.pan(PAN_STEP_PIXELS, 0),
      ArrowRight: () => this.pan(-PAN_STEP_PIXELS, 0),
      ArrowUp: () => this.pan(0, PAN_STEP_PIXELS),
      ArrowDown: () => this.pan(0, -PAN_STEP_PIXELS),
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      0: this.handlers.onReset,
      Enter: () => this.handlers.onSelect(this.width / 2, this.height / 2, PAN_STEP_PIXELS),
    };
    this.canvas.onkeydown = (event) => {
      if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key]();
    };
  }
}
