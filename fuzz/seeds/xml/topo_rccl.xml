<system version="2"><cpu numaid="-1" affinity="ff" arch="x86_64" vendor="  Shanghai  ">
<pci busid="0:1:0.0" class="0x03"><gpu dev="0" sm="304" gcn="gfx942" rank="0"><xgmi target="0:2:0.0" count="1" tclass="0x03"/></gpu></pci>
<pci busid="0:2:0.0" class="0x03"><gpu dev="1" sm="304" gcn="gfx90a" rank="1"><xgmi target="0:1:0.0" count="1" tclass="0x03"/></gpu></pci>
</cpu></system>
