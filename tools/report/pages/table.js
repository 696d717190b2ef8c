// Sorts the page's long table by the heading that is pressed, and filters its rows.
const body = document.querySelector('.rows tbody');
const rows = [...(body?.rows ?? [])];
const headings = [...document.querySelectorAll('.rows th')];
const names = new Intl.Collator(undefined, {numeric: true});

function compare(a, b) {
  if (!a.dataset.value && !b.dataset.value) return names.compare(a.textContent, b.textContent);
  return (a.dataset.value ?? -Infinity) - (b.dataset.value ?? -Infinity);
}

headings.forEach((heading, column) => {
  heading.onclick = () => {
    const sign = heading.ariaSort === 'ascending' ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? 'ascending' : 'descending';
    rows.sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
    for (const row of rows) body.append(row);
  };
});

document.querySelector('#filter')?.addEventListener('input', event => {
  const wanted = event.target.value.toLowerCase();
  for (const row of rows) row.hidden = ![...row.cells].some(cell => cell.textContent.toLowerCase().includes(wanted));
});
